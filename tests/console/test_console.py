"""The console beside Slack: who gets in, what they see, and its pages in a real Chromium."""

import base64
import re

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from playwright.async_api import expect

from tests.console.browser import file_fixture, in_browser_loop, open_console, press, shows, sign_in
from tests.documents import picture
from tests.e2e.console import Visitor, buttons, link_for
from tests.e2e.world import allow_colleagues
from tests.standins.model import Hold, call, calls
from tests.support import git

pytestmark = in_browser_loop

CHECKS = [{"name": "rates", "run": "echo checking the rates; grep -q FREE_FROM rates.py"}]
ASKS = [{"tool": "bash", "prefix": "echo", "action": "ask"}]
PROJECTS = {
    "shop": {"checks": CHECKS, "rules": ASKS},
    "strict": {"rules": ASKS, "approvers": ["UBOB"], "budget": {"steps": 1}},
    "vault": {"users": ["UBOB"]},
}
EDIT = call("bash", command="sed -i s/100/80/ rates.py")
SCRIPT = "<script>window.hit=1</script><img src=x onerror=window.hit=1>"
TOKEN = "ghp_" + "a1B2" * 9


@file_fixture
async def world(tmp_path_factory):
    async with open_console(tmp_path_factory.mktemp("console"), projects=PROJECTS) as world:
        allow_colleagues(world, "CGENERAL", "vault")
        yield world


async def test_from_a_request_to_its_diff_in_a_browser(world, page):
    thinking, stuck = Hold(call("bash", command="echo shipped")), Hold()
    request = world.script(thinking, EDIT, "It is **80** now.")
    await page.get_by_label("Request").fill(request)
    await press(page, "Start")
    await thinking.reached()
    await page.get_by_label("Message").fill("half a thou")
    thinking.release()
    await press(page, "Approve")
    await shows(page, "Checks passed")
    await expect(page.locator(".prose strong")).to_have_text("80")
    await expect(page.get_by_label("Message")).to_have_value("half a thou")

    await page.locator(".call summary", has_text="echo shipped").click()
    await page.get_by_label("Message").fill(world.script(call("bash", command="echo again"), stuck))
    await press(page, "Send")
    await page.get_by_label("Reason for denying").fill("not twice")
    await page.keyboard.press("Enter")
    await stuck.reached()
    await press(page, "Stop")
    await shows(page, "Stopped by Alice")
    await shows(page, "echo again. Denied by Alice: not twice")
    await expect(page.locator(".call[open] pre").last).to_contain_text("shipped")
    await expect(page.get_by_label("Message")).to_have_value("")

    address = page.url
    await page.get_by_role("link", name="Changes").click()
    await shows(page, "1 file changed")
    assert await page.locator(".diff-line .text").all_inner_texts() == ["FREE_FROM = 100", "FREE_FROM = 80"]
    await page.get_by_role("link", name="Checks").click()
    await page.get_by_role("link", name="Log").click()
    await shows(page, "checking the rates")
    await page.goto(f"/console/?q={request.replace('#', '%23').upper()}")
    await expect(page.locator(".sessions .name")).to_have_text([request])
    await page.get_by_role("link", name="Insights").click()
    await expect(page.locator(".totals")).to_contain_text("100%")

    await press(page, "Sign out")
    await shows(page, "Sign in with a link")
    await page.goto(address)
    await sign_in(page, await link_for(world, "UALICE"))
    assert page.url == address


async def test_a_grant_the_checks_and_a_pull_request_by_their_buttons(world, page):
    request = world.script(call("bash", command="touch a"), call("bash", command="touch b"), "Touched.")
    path = await world.alice.start("送料を見直す" * 20 + f"\n{request}", mode="ask", shared="on")
    await page.goto(f"/console{path}")
    await press(page, "Approve for this thread")
    await shows(page, "Checks passed")
    await expect(page.locator("#grants")).to_contain_text("commands that start with “touch”")
    await press(page, "Revoke")
    await shows(page, "Grant revoked by Alice")
    await expect(page.locator("#grants")).to_have_count(0)

    await page.get_by_role("link", name="Checks").click()
    await press(page, "Run the checks")
    await expect(page.locator(".result")).to_have_count(2)
    await press(page, "Open pull request")
    await shows(page, "Pushed the branch")
    await expect(page.get_by_role("button", name="Undo")).to_be_visible()
    await expect(page.get_by_role("button", name="Open pull request")).to_have_count(0)
    assert "Scripted subject" in git(world.repository, "log", "--all", "--format=%s").splitlines()


async def test_a_tools_image_and_a_summary_are_on_the_timeline(world, page):
    draw = call(
        "bash", command=f"printf {base64.b64encode(picture()).decode()} | base64 -d > a.tmp; seq 3000"
    )
    path = await world.alice.start(world.script(draw, call("read", path="a.tmp"), "It is red."))
    await page.goto(f"/console{path}")
    await shows(page, "Not part of the change: `a.tmp`")
    await page.locator(".call summary").last.click()
    await expect(page.locator(".call img")).to_have_js_property("naturalWidth", 40)
    assert "image.png" not in (await world.alice.get(f"{path}/artifacts")).text

    await world.alice.post(f"{path}/messages", text="!compact")
    await shows(page, "The model sees a summary")
    await world.alice.post(f"{path}/messages", text=f"!undo only the rename, {world.script('Which one?')}")
    await shows(page, "Which one?")


async def test_markup_in_a_prompt_a_file_name_and_output_stays_text(world, page):
    name, fetched = "<script>window.hit=1<b>.txt", []
    page.on("request", lambda request: fetched.append(request.url))
    answer = (
        f"{SCRIPT}\n\n![pixel]({world.service.url}/pixel.png) [go](javascript:window.hit=1)\n\n|a|\n|-:|\n|1|"
    )
    command = f"printf '%s' '{SCRIPT}' | tee \"$OUTPUT_DIR\"/'{name}.html' '{name}'; printf ' {TOKEN}'"
    path = await world.alice.start(f"{SCRIPT} {world.script(call('bash', command=command), answer)}")
    await world.alice.sees(path, "Checks passed")
    output = world.query("select id from artifacts where name like '%script%.html'")[0][0]

    for place, text in {
        "/": SCRIPT,
        f"/?q={SCRIPT}": SCRIPT,
        path: f"output{SCRIPT} ghp_••••",
        f"{path}/changes": name,
        f"{path}/artifacts": name,
        f"/artifacts/{output}": SCRIPT,
    }.items():
        await page.goto(f"/console{place}")
        assert text in await page.locator("main").text_content(), place
        assert await page.locator("main :is(script, img, [href^=javascript])").count() == 0
        assert (await page.evaluate("window.hit"), TOKEN in await page.content()) == (None, False)
    assert [url for url in fetched if "/console/" not in url] == []
    download = await world.alice.get(f"/artifacts/{output}/file")
    assert (download.text, download.headers["Content-Disposition"][:10]) == (
        SCRIPT,
        "attachment",
    )


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1"], ids=["another site", "another port"])
async def test_a_form_on_another_origin_starts_nothing(world, page, host):
    token = await page.locator("[name=form_token]").first.get_attribute("value")
    fields = {"form_token": token, "project": "shop", "text": "forged"}
    inputs = "".join(f'<input name="{name}" value="{value}">' for name, value in fields.items())
    form = f'<form method="post" action="{world.service.url}/console/sessions">{inputs}<button>Win</button>'

    async def lure(_):
        return web.Response(text=form, content_type="text/html")

    elsewhere = web.Application()
    elsewhere.router.add_get("/", lure)
    async with TestServer(elsewhere) as server:
        await page.goto(f"http://{host}:{server.port}/")
        await press(page, "Win")
        await shows(page, "Not allowed")
    assert world.query("select 1 from sessions where title = 'forged'") == []


async def test_a_form_needs_its_token_and_our_origin(world):
    for forgery in (
        {"form_token": "é"},
        {"form_token": world.bob.form_token},
        {"headers": {"Origin": "null"}},
    ):
        assert (await world.alice.post("/sessions", text="forged", project="shop", **forgery)).status == 403


async def test_a_link_is_private_hashed_survives_a_preview_and_works_once(world):
    asking = world.slack.mention("!console", user="UCAROL")
    link, stranger = await link_for(world, "UCAROL", asking), Visitor(world.service.url)
    path, key = link.partition("/console")[2], link.rpartition("/")[2]
    await world.settle()
    stored = world.query("select * from console_keys") + world.query("select payload from chat_outbox")
    assert key not in str(stored) + str([each.blocks for each in world.slack.messages()])

    preview = await stranger.get(path)
    assert (preview.status, "Set-Cookie" in preview.headers, "Carol" in preview.text) == (200, False, True)
    assert preview.headers["Content-Security-Policy"].startswith("default-src 'none'; script-src 'nonce-")
    assert (await Visitor(stranger.url, f"threadsmith={key}").get("/")).status == 401
    cookie = (await stranger.post(path)).headers["Set-Cookie"]
    assert {"HttpOnly", "SameSite=Lax", "Path=/console"} <= set(cookie.split("; "))
    assert [(await stranger.post(path)).status, (await stranger.get(path)).status] == [410, 410]

    late = (await link_for(world, "UCAROL")).partition("/console")[2]
    world.query("update console_keys set expires_at = 1 where holder = 'UCAROL'")
    assert (await Visitor(stranger.url, cookie.partition(";")[0]).get("/")).status == 401
    assert (await stranger.post(late)).status == 410


async def test_a_decision_here_updates_the_card_and_the_result_links_back(world):
    root = await world.ask(call("bash", command="echo hi"), "Said it.", options="project=strict")
    path = f"/sessions/{world.session_id(root)}" if await world.card(root) else None
    assert (await world.alice.settle(path, "someone other than you")).status == 403
    assert len(world.events(root, "decision_refused")) == 1
    await world.bob.settle(path, "Approval needed")
    await world.slack.wait_for(root, "Approved by Bob")
    await world.alice.settle(path, "This run reached", "Continue")

    result = await world.slack.wait_for(root, "Said it.")
    assert f"<{world.service.url}/console{path}|" in str(result.blocks)


async def test_questions_take_options_or_words(world):
    alice, ask = world.alice, call("question", text="Which?", options=["Red", "Blue"])
    several = call("question", text="Where?", options=["Hat", "Coat", "Sock"], multiple=True)
    path = await alice.start(world.script(ask, call("question", text="Why?"), several, "Thanks."))
    assert (await alice.settle(path, "Which?", "Answer")).status == 400
    assert (await alice.settle(path, "Which?", "Answer", option=["0", "1"])).status == 400
    await alice.settle(path, "Which?", "Blue")
    await alice.settle(path, "Why?", "Answer", text="\ufeffsky\r\nand sea")
    await alice.settle(path, 'type="checkbox"', "Send", option=["0", "2"], text="a scarf")

    shown = await alice.sees(path, "Thanks.")
    assert "Which? Alice answered: Blue" in shown and "Why? Alice answered: sky\nand sea" in shown
    assert "Where? Alice answered: Hat; Sock; a scarf" in shown
    assert shown.count("Thanks.") == 1


async def test_a_cut_approval_links_to_all_of_it_and_stays_when_its_event_is_on_an_earlier_page(world):
    alice, command = world.alice, "echo " + "\n".join(f"line{number}" for number in range(99))
    path = await alice.start(world.script(call("bash", command=command)))
    shown = await alice.sees(path, "Read all of it")
    assert "line98" not in shown.partition("Approval needed")[2]
    assert "line98" in (await alice.get(re.search(r'"/console(/waits/\w+)">Read all', shown)[1])).text

    session = path.rpartition("/")[2]
    world.query("update sessions set last_seq = last_seq + 300 where id = ?", session)
    later = (await alice.get(path)).text
    assert ('class="message"' in later, len(buttons(later, "Approve"))) == (False, 1)


async def test_a_sentence_that_begins_with_a_subcommand_is_a_message(world):
    alice, path = world.alice, await world.alice.start(world.script(EDIT, "Lowered."))
    await alice.sees(path, "Open pull request")
    for number, sentence in enumerate(("!pr is not needed yet", "!undo is broken", "!stop being so slow")):
        world.model.script(sentence, f"Heard {number}.")
        assert f"didn't run {sentence.split()[0]}." in await alice.answer_to(path, sentence)
        shown = await alice.sees(path, f"Heard {number}.")
        assert sentence in shown and "I took that as a message" not in shown

    session = path.rpartition("/")[2]
    assert not world.query("select 1 from events where session_id = ? and kind = 'order_placed'", session)
    assert not world.query("select 1 from runs where session_id = ? and stopped_by like '%Alice%'", session)


async def test_every_subcommand_works_here_without_the_script(world):
    alice = world.alice
    saving = call("memory", action="save", scope="personal", text="Likes rooibos.")
    path = await alice.start(world.script(saving, EDIT, "Lowered."))
    await alice.sees(path, "Open pull request")
    assert re.search(r"This thread: .*tokens in", await alice.answer_to(path, "!cost"))
    assert "+FREE_FROM = 80" in await alice.answer_to(path, "!diff")
    note = re.search(r"#(\d+) \S+ Likes rooibos", await alice.answer_to(path, "!memory"))[1]
    assert "rooibos" not in (await world.bob.post("/sessions", text="!memory", project="shop")).text
    assert "Deleted note" in await alice.answer_to(path, f"!memory delete {note}")
    added = await alice.answer_to(path, '!cron add "0 0 29 2 *" count the leap days')
    assert "count the leap days" in (await alice.get("/schedules")).text
    assert "is deleted" in await alice.answer_to(
        path, f"!cron delete {re.search(r'chedule #?([0-9]+)', added)[1]}"
    )
    assert (await alice.say(path, "!console")).status == 400

    fork = (await alice.say(path, "!fork")).headers["Location"].partition("/console")[2]
    assert "Forked from" in await alice.sees(fork, "Ready, with the same conversation")
    merged = await alice.start(f"!merge {world.service.url}/console{path} {fork.rpartition('/')[2]}")
    assert len({path, fork, merged}) == 3
    await alice.sees(merged, "Summary of")
    assert [(await world.bob.get(each)).status for each in (fork, merged)] == [404, 404]

    assert "!review" in await alice.answer_to(path, "!skills")
    world.model.script("Follow the review skill.", "Reviewed.")
    assert "<strong>skill</strong>" in await alice.sees(await alice.start("!review"), "Reviewed.")


async def test_an_answer_shows_in_place_with_buttons_that_work(world, page):
    await page.get_by_label("Request").fill("!help")
    await press(page, "Start")
    await expect(page.locator("#answer")).to_contain_text("!fork")

    path = await world.alice.start(world.script(call("bash", command="touch a"), "Touched."), mode="ask")
    await world.alice.settle(path, "Approval needed", "Approve for this thread")
    await page.goto(f"/console{path}")
    await expect(page.locator("#answer")).to_be_hidden()
    await page.get_by_label("Message").fill("!grants")
    await press(page, "Send")
    await page.locator("#answer").get_by_role("button", name="Revoke").click()
    await expect(page.locator("#answer")).to_contain_text("Revoked: commands that start with “touch”")
    await expect(page.locator("#grants")).to_have_count(0)
    await press(page, "Close")
    await expect(page.locator("#answer")).to_be_hidden()

    await shows(page, "Checks passed")
    await page.get_by_label("Message").fill("!fork")
    await press(page, "Send")
    await shows(page, "Forked from")


async def test_a_session_is_private_unless_shared_and_rights_are_todays(world):
    own, shared = await world.alice.start("mine"), await world.alice.start("ours", shared="on")
    assert [(await world.bob.get(path)).status for path in (own, shared)] == [404, 200]
    assert (await world.alice.post("/sessions", text="x", project="vault")).status == 400
    assert (await world.alice.post("/sessions", text="x", project="shop", mode="auto")).status == 400

    world.slack.users["UBOB"].guest = True
    assert (await world.bob.get(shared)).status == 404
    world.slack.users["UBOB"].guest = False


async def test_a_sub_agents_approval_is_on_its_roots_page_and_unknown_events_are_skipped(world):
    alice, task = world.alice, world.script(call("bash", command="echo small"), "Child done.")
    root = await alice.start(world.script(call("delegate", role="explore", task=task), "Delegated."))
    shown, root_id = await alice.sees(root, "From the sub-agent"), root.rpartition("/")[2]
    child = re.search(r'From the sub-agent <a href="/console([\w/]+)"', shown)[1]
    assert "echo small" in shown and root_id in (await alice.get("/?show=waiting")).text
    assert (await world.bob.get(child)).status == 404
    assert (await alice.post(f"{child}/messages", text="x")).status == 400
    await alice.settle(root, "From the sub-agent")
    await alice.sees(child, "Child done.")
    assert re.search(r"Sub-agent explore-1 reported.*Child done", await alice.sees(root, "For Alice ·"))

    world.query("update events set kind = 'novel', data = '{}' where session_id = ? and seq = 2", root_id)
    assert "Delegated." in (await alice.get(root)).text


async def test_long_timelines_and_logs_come_in_pages(world):
    reads = calls(*(call("read", path="notes.txt") for _ in range(20)))
    count = call("bash", command='seq 2500 > "$OUTPUT_DIR/count.log"; seq 100')
    request = world.script(*[reads] * 5, count, "Counted.")
    path = await world.alice.start(request)
    latest = await world.alice.sees(path, "For Alice ·")
    earlier = (await world.alice.get(re.search(r'"/console(\S+before=\d+)"', latest)[1])).text
    assert ('class="message"' in latest, 'class="message"' in earlier) == (False, True)
    assert (latest + earlier).count('class="call"') == 101

    assert "\n100" in (await world.alice.get(re.search(r'"/console(\S+/output/\d+)"', latest)[1])).text
    log = re.search(r'"/console(/artifacts/\w+)">Saved count.log', latest)[1]
    pages = [(await world.alice.get(f"{log}?page={number}")).text for number in (1, 2, 3)]
    shown = "".join(re.search(r'whole">(.*)</pre>', page, re.DOTALL)[1] for page in pages)
    assert shown.split() == [str(number) for number in range(1, 2501)]


async def test_a_plan_is_carried_out_published_revoked_and_undone(world):
    alice, path = world.alice, await world.alice.start(world.script("A plan."), mode="plan")
    world.model.script("Carry out that plan.", EDIT, "Edited.")
    await alice.settle(path, "Carry out this plan", "Carry out this plan")
    await alice.sees(path, "Checks passed")
    assert "Did you mean !undo?" in await alice.answer_to(path, "!undoo")
    await alice.post(f"{path}/messages", text="!Publish “rates.py”")
    await alice.settle(path, "Approval needed")
    link = re.search(r'href="http[^"]+(/a/\w+)"', await alice.sees(f"{path}/artifacts", "Open link"))[1]
    assert (await alice.send("GET", link)).text == "FREE_FROM = 80\n"
    artifact = f"/artifacts/{world.query('select id from artifacts where link is not null')[0][0]}"
    await alice.settle(artifact, "New link", "New link")
    new_link = re.search(r'href="http[^"]+(/a/\w+)"', (await alice.get(artifact)).text)[1]
    assert [(await alice.send("GET", each)).status for each in (link, new_link)] == [410, 200]
    await alice.settle(artifact, "Revoke", "Revoke")
    assert (await alice.send("GET", new_link)).status == 410

    await alice.settle(path, "Undo</button>", "Undo")
    await alice.sees(f"{path}/changes", "No changes")


async def test_an_undo_that_took_back_only_a_commit_can_be_redone(world):
    commit = call("bash", command="git commit -q --allow-empty -m Empty")
    path = await world.alice.start(world.script(commit, "Committed."))
    await world.alice.settle(path, "Undo</button>", "Undo")
    await world.alice.settle(path, "Redo</button>", "Redo")
    await world.alice.sees(path, "Redone")


async def test_a_personal_note_is_not_in_the_timeline(world):
    saving = call("memory", action="save", scope="personal", text="Likes oolong.")
    path = await world.alice.start(world.script(saving, "Noted."))
    page = await world.alice.sees(path, "Noted.")

    assert ("oolong" in page, "(withheld)" in page) == (False, True)
