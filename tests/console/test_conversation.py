"""Writing in the console: files, suggestions, drafts, refusals, repeats, and reading while a run goes on."""

import asyncio
import base64
import io
import os
import random
import re
from glob import glob
from pathlib import Path

import aiohttp
import pytest_asyncio
from playwright.async_api import expect

from bot.chat.attachments import MOST_FILES
from bot.chat.platform import LARGEST_DOWNLOAD
from bot.console.forms import MOST_UPLOADS_AT_ONCE
from core.models.transcript import LARGEST_IMAGE
from tests.console.browser import (
    assert_accessible,
    blank_page_of,
    file_fixture,
    in_browser_loop,
    open_console,
    press,
    screenshots,
    shows,
    sign_in,
)
from tests.documents import looks, picture
from tests.e2e.console import Answer, Visitor, link_for, visitor_with
from tests.standins.model import Hold, call, calls
from tests.support import commit_files, until

pytestmark = in_browser_loop

SKILL = "---\nname: costing\ndescription: Work out <b>prices</b>.\n---\nAdd them up.\n"
TOKEN = "ghp_" + "a1B2" * 9
SET_HIDDEN = """(value) => {
  Object.defineProperty(document, "hidden", { value, configurable: true });
  document.dispatchEvent(new Event("visibilitychange"));
}"""
GIVE_FILE = """(box, [how, name, content]) => {
  const carried = new DataTransfer();
  carried.items.add(new File([Uint8Array.from(atob(content), (each) => each.charCodeAt(0))], name));
  const options = { bubbles: true, cancelable: true, clipboardData: carried, dataTransfer: carried };
  box.dispatchEvent(how === "paste" ? new ClipboardEvent(how, options) : new DragEvent(how, options));
}"""


@file_fixture
async def world(tmp_path_factory):
    async with open_console(tmp_path_factory.mktemp("conversation")) as world:
        commit_files(world.repository, {".agents/skills/costing/SKILL.md": SKILL})
        world.idle = await world.alice.start(world.script("Ready."))
        await world.alice.sees(world.idle, "For Alice ·")
        yield world


@pytest_asyncio.fixture(loop_scope="session")
async def page(world, new_page):
    return await blank_page_of(world.alice, new_page)


def file(name, content=b"words\n"):
    return {"name": name, "mimeType": "application/octet-stream", "buffer": content}


def messages_with(world, text):
    found = world.query("select data from events where kind = 'message'")
    return [data for (data,) in found if text in data]


def stored_inputs(world):
    # Path.glob fails on a folder that is erased meanwhile.
    return sorted(map(Path, glob(f"{world.service.data}/sessions/*/inputs/*")))  # noqa: PTH207


async def upload(visitor, path, files, **fields):
    form = aiohttp.FormData({"form_token": visitor.form_token} | fields, quote_fields=False)
    for name, content in files:
        form.add_field("files", io.BytesIO(content) if isinstance(content, bytes) else content, filename=name)
    headers = {"Cookie": visitor.cookie, "X-Console": "1"}
    async with (
        aiohttp.ClientSession(headers=headers) as http,
        http.post(f"{visitor.url}/console{path}", data=form) as response,
    ):
        return Answer(response.status, await response.text(), response.headers)


async def test_files_that_are_chosen_dropped_or_pasted_reach_the_agent_after_a_mistyped_branch(
    world, page, tmp_path
):
    def read_them(request):
        texts = re.findall(r"\[Attached: (\S+\.txt)\]", request.user_texts[0])
        return call("bash", command=f"cat {' '.join(texts)}")

    request, box, shot = world.script(read_them, "Read all."), page.get_by_label("Request"), picture()
    sessions, chips = world.query("select count(*) from sessions"), page.locator(".chips li")
    await page.goto("/console/")
    await box.fill(request)
    async with page.expect_file_chooser() as opening:
        await press(page, "Attach")
    chosen = [tmp_path / "log.txt", tmp_path / "<b>wrong.txt"]
    for each in chosen:
        each.write_text("one\n")
    await (await opening.value).set_files(chosen)
    for how, name, content in (("drop", "log.txt", b"two\n"), ("paste", "image.jpg", shot)):
        await box.evaluate(GIVE_FILE, [how, name, base64.b64encode(content).decode()])
    await expect(chips).to_have_count(4)
    chosen[0].write_text("one\nand what was logged since\n")
    os.utime(chosen[0], (1e9, 1e9))
    await press(page, "Remove <b>wrong.txt")
    await page.get_by_text("Options").click()
    await page.get_by_label("Branch").fill("mian")
    await press(page, "Start")

    await expect(page.get_by_role("alert")).to_have_text("shop has no branch 'mian'; did you mean 'main'?")
    await expect(box).to_have_value(request)
    assert (await chips.count(), world.query("select count(*) from sessions")) == (3, sessions)
    await assert_accessible(page)
    await screenshots(page, "refused-start")

    await page.get_by_label("Branch").fill("main")
    await press(page, "Start")
    await shows(page, "Read all.")
    sent = next(each for each in reversed(world.model.requests) if request in each.user_texts[0])
    assert sent.tool_results == ["one\ntwo\n[Exit code 0.]"]
    assert [(each.media_type, each.data) for each in sent.messages[0].images] == [("image/png", shot)]

    await page.locator("[type=file]").set_input_files(
        [file(f'"notes"; v; {n}.txt') for n in range(MOST_FILES + 1)]
    )
    await expect(page.get_by_role("alert")).to_contain_text("up to 10 files, so 1 had to be left out")
    await screenshots(page, "many-files")
    await press(page, "Send")
    await shows(page, "notes_v_9.txt")
    await expect(chips).to_have_count(0)
    await page.goto("/console/")
    await expect(box).to_have_value("")


async def test_the_server_bounds_files_and_keeps_none_that_it_refuses(world):
    alice, path, before = world.alice, f"{world.idle}/messages", stored_inputs(world)
    for files, text, reason in (
        ([("big.bin", bytes(LARGEST_DOWNLOAD + 1))], "hi", "big.bin can't be attached: it is larger than"),
        ([("a", b"a")] * (MOST_FILES + 1), "hi", "up to 10 files"),
        ([("a", b"a")], "x" * 1_000_001, "over 1 MB of text"),
        ([("a", b"a")], "!cost", "not with a subcommand"),
        ([("a", b"a")], "branch=other hi", "Work stays on the branch"),
    ):
        answer = await upload(alice, path, files, text=text)
        assert (answer.status, reason in answer.text) == (400, True), answer.text
    assert (await upload(world.bob, path, [("a", b"a")], text="hi")).status == 404
    assert (await upload(Visitor(alice.url, alice.cookie, "old"), path, [("a", b"a")])).status == 403
    for kind in ("multipart/form-data", "multipart/form-data; boundary=x"):
        assert (await alice.send("POST", f"/console{path}", {"Content-Type": kind}, text="hi")).status == 400
    sessions = world.query("select id from sessions")
    first = await upload(alice, "/sessions", [("a", b"a")], project="shop", mode="plan", text="!setup")
    assert "Plan mode" in first.text
    assert (stored_inputs(world), world.query("select id from sessions")) == (before, sessions)

    # A stranger is answered without a byte of the body.
    address = world.service.url.removeprefix("http://")
    reader, writer = await asyncio.open_connection(*address.split(":"))
    writer.write(f"POST /console/sessions HTTP/1.1\r\nHost: {address}\r\nContent-Length: 99\r\n\r\n".encode())
    assert b" 401 " in await asyncio.wait_for(reader.readline(), 30)
    writer.close()

    names = [("../../$(evil) né.txt", b""), (f"{TOKEN}.txt", b"x")]
    photo = ("photo.png", picture("blue", (2400, 600), compress_level=0))
    assert len(photo[1]) > LARGEST_IMAGE
    started = await upload(alice, "/sessions", [*names, photo], project="shop", text=world.script("Seen."))
    session = re.search(r"ses_\w+", started.text)[0]
    await alice.sees(f"/sessions/{session}", "For Alice ·")
    added = sorted(each.name[9:] for each in set(stored_inputs(world)) - set(before))
    assert len(added) == 3 and added[0] == ".._.._evil_né.txt" and "a1B2" not in "".join(added)
    sent = next(each for each in reversed(world.model.requests) if "photo.png" in each.user_texts[0])
    assert [looks(each.data)[0] for each in sent.messages[0].images] == [(1568, 392)]
    await alice.say(f"/sessions/{session}", "!forget for good")
    await until(lambda: stored_inputs(world) == before, "the files to be erased")


async def test_one_person_has_only_a_few_uploads_under_way(world):
    alice, may_end, slow = world.alice, asyncio.Event(), []

    async def slowly():
        yield bytes(1_000_000)
        await may_end.wait()

    async def is_refused(visitor):
        return "under way" in (await upload(visitor, "/sessions", [("a", b"a")])).text

    async def one_more_is_too_many():
        # It names no project, so it starts nothing.
        slow.append(asyncio.create_task(upload(alice, "/sessions", [("a", slowly())])))
        return await is_refused(alice)

    await until(one_more_is_too_many, "a refusal")
    assert len(slow) >= MOST_UPLOADS_AT_ONCE
    assert not await is_refused(world.bob)
    assert (await upload(alice, f"{world.idle}/messages", [("", b"")], text="!cost")).status == 200
    may_end.set()
    await asyncio.gather(*slow)
    assert not await is_refused(alice)


async def test_a_damaged_upload_is_refused_in_words(world):
    def part(disposition, content):
        return f"--edge\r\nContent-Disposition: form-data; {disposition}\r\n\r\n{content}\r\n"

    alice, chance = world.alice, random.Random(23)
    token = part('name="form_token"', alice.form_token).encode()
    rest = (part('name="text"', "é") + part('name="files"; filename="a b.txt"', "x") + "--edge--").encode()
    headers = {"Cookie": alice.cookie, "X-Console": "1", "Content-Type": "multipart/form-data; boundary=edge"}
    splices = [b"", b"\xff", b"\0", b'"', b";", b"\r\n", b"*", b"x" * 9000, b"\r\nContent-Length: 3\r\n"]
    splices.append(b"\r\nContent-Type: multipart/mixed; boundary=edge\r\n")
    async with aiohttp.ClientSession(headers=headers) as http:
        for _ in range(40):
            at = chance.randrange(len(rest))
            body = token + rest[:at] + chance.choice(splices) + rest[at + chance.choice((0, 1, 9, 999)) :]
            # It names no project, so even a whole one starts nothing.
            async with http.post(f"{alice.url}/console/sessions", data=body) as response:
                assert response.status in (400, 403), body


async def test_a_mark_offers_subcommands_and_skills(world, page):
    offered = page.get_by_role("listbox").get_by_role("option")
    await page.goto("/console/")
    await page.get_by_label("Request").fill("!")
    await expect(offered.filter(has_text="!costing")).to_contain_text("Work out <b>prices</b>.")
    await expect(offered.filter(has_text="!undo")).to_have_count(0)
    await screenshots(page, "suggestions-start")

    await page.goto(f"/console{world.idle}")
    box = page.get_by_label("Message")
    await box.fill("!")
    await expect(offered.filter(has_text="!undo")).to_have_count(1)
    await assert_accessible(page)
    await screenshots(page, "suggestions")
    await page.keyboard.press("Escape")
    await expect(offered).to_have_count(0)
    await page.keyboard.type("COS")
    await expect(offered).to_have_text([re.compile(r"^!cost "), re.compile("^!costing")])
    await page.keyboard.press("ArrowDown")
    active = await page.get_by_role("combobox").get_attribute("aria-activedescendant")
    await expect(page.locator(f"#{active}")).to_contain_text("!costing")
    await page.keyboard.press("ArrowUp")
    await page.keyboard.press("Enter")
    await expect(box).to_have_value("!cost ")
    await page.keyboard.press("Control+Enter")
    await expect(page.locator("#answer")).to_be_visible()


async def test_what_is_being_read_stays_while_a_run_passes_a_page_of_events(world, page):
    def reads(count):
        return calls(*(call("read", path="notes.txt") for _ in range(count)))

    first, second = Hold(reads(20)), Hold(reads(20))
    steps = [reads(20), first, *[reads(20)] * 2, second, *[reads(20)] * 2, "All read."]
    path = await world.alice.start(world.script(*steps))
    await first.reached()
    await page.set_viewport_size({"width": 1400, "height": 600})
    await page.goto(f"/console{path}")
    # The end is followed, until the first small scroll away from it.
    end = await page.evaluate("scrollY")
    await page.evaluate("scrollBy(0, -40)")
    await world.alice.say(path, "!mode ask")
    await expect(page.locator("#details")).to_contain_text("ask")
    assert await page.evaluate("scrollY") == end - 40 > 0

    away = await page.context.new_page()
    await away.goto(page.url)
    await away.evaluate(SET_HIDDEN, True)
    opened = page.locator(".call").nth(17)
    await opened.locator("summary").click()
    await opened.locator("pre").first.select_text()
    await opened.evaluate("(call) => (window.kept = call)")
    state = """() => [kept.isConnected, kept.open, Math.round(kept.getBoundingClientRect().top),
                      String(getSelection()), kept.contains(document.activeElement)]"""
    before = await page.evaluate(state)
    assert before[3].strip() == "notes.txt"

    first.release()
    await second.reached()
    await expect(page.locator(".call")).to_have_count(80)
    second.release()
    await shows(page, "For Alice · 8 steps")
    await expect(page.locator(".call")).to_have_count(140)
    assert await page.evaluate(state) == before

    await expect(page.get_by_role("link", name="Steps in between")).to_have_count(0)
    await expect(away.locator(".call")).to_have_count(20)
    await away.evaluate(SET_HIDDEN, False)
    await away.get_by_role("link", name="Steps in between").click()
    await expect(away.get_by_role("link", name="Latest")).to_be_visible()


async def test_past_a_thousand_entries_the_oldest_go_behind_a_link(world, page):
    async def further_on(route):
        """Each look finds that the run has gone on by 400 entries."""
        start = next(starts, 801)
        link = f'<li id="earlier"><a href="/console{world.idle}?before={start}">Earlier</a></li>'
        rows = "".join(f'<li id="e{n}" data-seq="{n}">Entry {n}</li>' for n in range(start, start + 400))
        items = (
            f'<ol id="items" data-start="{start}" data-stop="{start + 400}">{link * (start > 1)}{rows}</ol>'
        )
        await route.fulfill(body=f'<main><section id="timeline">{items}</section>', content_type="text/html")

    starts = iter([1, 401])
    await page.route("**/live?*", further_on)
    await page.goto(f"/console{world.idle}")
    for _ in range(2):
        await page.evaluate(SET_HIDDEN, False)

    await expect(page.locator("#e1200")).to_be_in_viewport()
    assert await page.locator("#items > li").count() == 1001
    first = page.locator("#items > :first-child a")
    await expect(first).to_have_attribute("href", re.compile(r"\?before=201$"))
    await page.unroute_all(behavior="ignoreErrors")


async def test_answers_being_given_outlive_updates_and_their_card(world, page):
    several = call("question", text="Where?", options=["Hat", "Coat"], multiple=True)
    one = call("question", text="Which?", options=["Red", "Blue"])
    path = await world.alice.start(world.script(several, one, one, "Thanks."))
    await page.goto(f"/console{path}")
    await page.get_by_label("Coat").check()
    await page.get_by_label("Anything to add").fill("a sc")
    await world.alice.say(path, "!mode ask")
    await expect(page.locator("#details")).to_contain_text("ask")
    await page.keyboard.type("arf\n")
    await shows(page, "answered: Coat; a scarf")

    await page.get_by_label("Or in your own words").fill("gre")
    await world.alice.settle(path, "Which?", "Answer", option="0", text="Purple")
    await shows(page, "answered: Purple")
    await page.keyboard.type("en")
    await expect(page.get_by_label("Message")).to_have_value("green")

    await page.get_by_label("Or in your own words").fill("yell")
    await press(page, "Blue")
    await shows(page, "answered: Blue")
    await shows(page, "Thanks.")
    await expect(page.get_by_label("Message")).to_have_value("green")


async def test_an_answer_that_leaves_the_page_stays_while_it_is_selected(world, page):
    async def without_the_answer(route):
        """As when the checks end, and it moves into the result."""
        html = await (await route.fetch(url=route.request.url.partition("?")[0])).text()
        await route.fulfill(body=html.replace(f'id="{item}"', 'id="moved"'), content_type="text/html")

    await page.goto(f"/console{world.idle}")
    answers = page.locator("#items > li", has_text="Ready.")
    item = await answers.get_attribute("id")
    await answers.get_by_text("Ready.").select_text()
    await page.route("**/live?*", without_the_answer)
    await page.evaluate(SET_HIDDEN, False)
    await expect(answers).to_have_count(2)
    assert await page.evaluate("String(getSelection()).trim()") == "Ready."
    await page.evaluate("getSelection().removeAllRanges()")
    await expect(answers).to_have_count(1)
    await page.unroute_all(behavior="ignoreErrors")


async def test_a_draft_survives_other_tabs_and_reloads_until_its_writer_signs_out(world, new_page):
    page = await blank_page_of(await visitor_with(await link_for(world, "UALICE")), new_page)
    await page.goto(f"/console{world.idle}")
    await page.get_by_label("Message").fill("half a\nthought")
    await page.get_by_role("link", name="Changes").click()
    await page.get_by_role("link", name="Timeline").click()
    await page.reload()
    await expect(page.get_by_label("Message")).to_have_value("half a\nthought")
    other = await page.context.new_page()
    await other.goto(page.url)
    await other.get_by_label("Message").fill("a whole thought")
    await expect(page.get_by_label("Message")).to_have_value("a whole thought")

    await press(page, "Sign out")
    await expect(page.get_by_role("button", name="Sign out")).to_have_count(0)
    assert "thought" not in await page.evaluate("JSON.stringify(localStorage)")


async def test_a_double_click_or_a_resend_after_a_lost_reply_acts_once(world, page):
    async def lose_the_reply(route):
        await route.fetch()
        await route.abort()

    lost, clicked = world.script("Found."), world.script("Clicked.")
    await page.goto("/console/")
    await page.route("**/sessions", lose_the_reply, times=1)
    await page.get_by_label("Request").fill(lost)
    await press(page, "Start")
    await expect(page.get_by_role("alert")).to_contain_text("can't be reached")
    await page.reload()
    await press(page, "Start")
    await shows(page, "had arrived already")
    await shows(page, "For Alice ·")
    await page.get_by_label("Message").fill(clicked)
    await page.get_by_role("button", name="Send").dblclick()
    await shows(page, "Clicked.")
    assert [len(messages_with(world, each)) for each in (lost, clicked)] == [1, 1]

    # Saying the same again on purpose is no repeat.
    await page.get_by_label("Message").fill(clicked)
    await press(page, "Send")
    await until(lambda: len(messages_with(world, clicked)) == 2, "the second message")

    together = world.script("Once.")
    paths = await asyncio.gather(*(world.alice.start(together, form_id="same") for _ in range(4)))
    assert (len(set(paths)), len(messages_with(world, together))) == (1, 1)
    # As after a crash in the middle of it.
    world.query("update console_sendings set leads_to = null, sent_at = sent_at - 60")
    unknown = await world.alice.post("/sessions", form_id="same", project="shop", text=together)
    assert ("may have gone through" in unknown.text, len(messages_with(world, together))) == (True, 1)
    for _ in range(2):
        refused = await world.alice.post("/sessions", form_id="same", project="shop", text="mode=odd hi")
        assert "no mode called" in refused.text


async def test_without_scripts_a_refusal_gives_the_form_back_and_a_reload_repeats_nothing(world, new_page):
    page = await new_page(world.service.url, java_script_enabled=False)
    await sign_in(page, await link_for(world, "UALICE"))
    text = f"{world.script('Sent again.')}\n</textarea> & {TOKEN}"
    await page.get_by_label("Request").fill(text)
    await page.get_by_text("Options").click()
    await page.get_by_label("Branch").fill("mian")
    await screenshots(page, "start-no-script")
    await press(page, "Start")
    await shows(page, "did you mean 'main'?")
    await expect(page.get_by_label("What you wrote")).to_have_value(text)
    await screenshots(page, "refused-no-script")

    await page.get_by_label("Branch").fill("main")
    await page.get_by_label("Files to attach").set_input_files(file("plain.txt"))
    await press(page, "Send again")
    await shows(page, "plain.txt")
    await world.alice.sees(page.url.partition("/console")[2], "For Alice ·")
    await page.reload()
    await screenshots(page, "reply-no-script")
    await page.get_by_label("Message").fill('!cron add "0 9 * * 1" once only')
    await press(page, "Send")
    await shows(page, "Only you see this")
    await page.reload()
    await shows(page, "had arrived already")
    assert len(world.query("select id from schedules")) == 1

    forged = await Visitor(world.alice.url, world.alice.cookie, "old").say(world.idle, "my words")
    assert "my words</textarea>" in forged.text and "Send again" not in forged.text
