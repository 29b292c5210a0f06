"""`delegate` with `project`: one thread changes a library and its caller, each under its own rules."""

import re

import pytest
import pytest_asyncio

from tests.e2e.api import Client, with_clients
from tests.e2e.console import buttons, link_for, text_of, visitor_with
from tests.e2e.test_forgetting import gone
from tests.e2e.world import open_world
from tests.standins.github import GitHubStandin
from tests.standins.gitlab import GitLabStandin
from tests.standins.model import Hold, call, calls
from tests.support import commit_files, git, until

pytestmark = pytest.mark.asyncio(loop_scope="module")

DAY = 86400
LIBRARY = {"AGENTS.md": "Round half up.\n", "money.py": "DIGITS = 0\n"}
EDIT = call("edit", path="rates.py", old="100", new="80")


def digits(old, new):
    return call("edit", path="money.py", old=f"= {old}", new=f"= {new}")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("companions")
    commit_files(library := folder / "library", LIBRARY)
    clients = with_clients(both={"projects": ["shop", "lib"]}, one={"projects": ["shop"]})
    async with (
        open_world(folder, started=False, **clients) as world,
        GitHubStandin(folder / "hub", world.repository) as hub,
        GitLabStandin(folder / "lab", library) as lab,
    ):
        world.service.config["projects"] = {
            "shop": {
                "repo": hub.git_url,
                "channels": ["CGENERAL"],
                "mode": "auto",
                "forge": {"token_env": "HUB_TOKEN", "follow": False},
                "checks": [{"name": "rate", "run": "grep -q FREE rates.py"}],
            },
            "lib": {
                "repo": lab.git_url,
                "forge": {"kind": "gitlab", "token_env": "LAB_TOKEN", "follow": False},
                "checks": [{"name": "digits", "run": "python3 -Bc 'import money; assert money.DIGITS < 9'"}],
                "rework_rounds": 0,
            },
            "bank": {"repo": str(library), "mode": "ask", "approvers": ["UBOB"], "budget": {"steps": 2}},
            "vault": {"repo": str(library), "users": ["UBOB"]},
        }
        library = world.service.config["projects"]["lib"]
        followed = library["forge"] | {"follow": True, "poll": "0.3s"}
        world.service.config["projects"]["kit"] = library | {"forge": followed, "mode": "auto"}
        world.service.variables |= {"HUB_TOKEN": hub.token, "LAB_TOKEN": lab.token}
        world.hub, world.lab = hub, lab
        await world.start()
        yield world


class Task:
    """What a companion is scripted to do, and the call that asks for it."""

    def __init__(self, world, project, *steps):
        self.request = world.script(*steps)
        self.call = call("delegate", task=self.request, project=project)


def companions(world, root):
    return dict(world.query("select project, id from sessions where parent_id = ?", world.session_id(root)))


def money(world, root):
    return (
        world.service.data / "sessions" / companions(world, root)["lib"] / "checkout/money.py"
    ).read_text()


async def typed(world, root, text):
    await world.settle()
    await world.slack.say(text, thread=root)


async def test_a_library_and_its_caller_get_a_verdict_and_a_pull_request_each(world):
    first = Task(world, "lib", digits(0, 9), "Nine digits.")
    root = await world.ask(first.call, EDIT, "Checks passed in both.")
    await world.finished(root, "x")
    theirs, own = [await world.slack.wait_for(root, text, button="Undo") for text in ("Nine", "in both")]

    assert "In lib" in theirs.content and "Checks failed" in theirs.content and "money.py" in theirs.content
    assert "In shop only" in own.content and "lib has a verdict of its own: failed" in own.content
    assert own.content.count("Checks passed") == 1 and "money.py" not in own.content
    sent = world.requests(first)[0]
    assert "Round half up." in str(sent) and "euros" not in str(sent) and root.request not in str(sent)
    report = str(world.results(root)[0])
    assert "Checks failed" in report and "Nothing is pushed" in report
    folder = re.search(r"read-only folder (\S+)", report)[1]

    await typed(world, root, "!diff")
    diff = await world.slack.wait_for(root, "+DIGITS = 9")
    assert "+FREE_FROM = 80" in diff.content
    for text, answer in (
        ('!pr "project=lib is a title"', '!pr project=shop "TITLE" or !pr project=lib "TITLE"'),
        ("!pr project=bank “Cents”", "only on shop, lib."),
        ("!status", "Checks failed · standard mode"),
    ):
        await typed(world, root, text)
        await world.slack.wait_for_ephemeral("UALICE", answer)
    opening = world.lab.pause("POST", "/merge_requests", goes_on=True)
    await typed(world, root, "!pr")
    await world.slack.wait_for(root, "Opened pull request")

    # This task has to wait for the library's push.
    second = Task(world, "lib", digits(9, 2), call("pull_request", title="Two", body="Cents."), "Two digits.")
    reply = await world.reply(root, second.call, call("bash", command=f"cat {folder}/money.py"), "Mended.")
    await until(lambda: len(world.events(root, "subagent_started")) == 2, "the second task")
    opening.released.set()
    await world.slack.click(await world.card(root, "In lib"), "Approve")
    await world.finished(reply, "white_check_mark")
    report, shown = map(str, world.results(reply)[-2:])

    (caller,), (library,) = world.hub.pulls, world.lab.pulls
    assert "Checks passed" in library["body"]
    assert (
        git(world.lab.bare, "show", f"{library['head']}:money.py") == "DIGITS = 2" and "DIGITS = 2" in shown
    )
    assert caller["body"].count("/-/merge_requests/1") == library["body"].count("/pull/1") == 1
    assert world.lab.head(library["head"]) in report
    assert first.request in str(world.requests(second)[0]) and "News of lib" in str(world.requests(reply)[-1])
    assert "Checks passed" not in (await world.slack.wait_for(root, "Mended.")).content

    await typed(world, root, "!undo")
    await world.slack.wait_for_ephemeral("UALICE", "!undo project=shop or !undo project=lib")
    await typed(world, root, "!undo “project=LIB”.")
    undone = await world.slack.wait_for(root, "In lib", button="Redo")
    assert money(world, root) == "DIGITS = 9\n" and "80" in (world.checkout(root) / "rates.py").read_text()
    await world.slack.click(undone, "Redo")
    await until(lambda: money(world, root) == "DIGITS = 2\n", "the redo")


async def test_a_public_pull_request_names_no_private_repository_and_is_followed(world):
    task = Task(world, "kit", digits(0, 3), "Three.")
    world.lab.is_public = True
    try:
        root = await world.ask(task.call, EDIT, call("pull_request", title="Use it", body="Cents."), "Used.")
        await world.finished(root)
        await world.slack.click(await world.slack.wait_for(root, "Three."), "Open pull request")
        # The task came from shop, and the button showed neither the commits nor who would read them.
        await world.slack.click(await world.card(root, "could show outsiders something of shop"), "Approve")
        await until(lambda: "merge_requests" in world.hub.pulls[-1]["body"], "the private one's link")
        await until(lambda: "isn't named here" in world.lab.pulls[-1]["body"], "the public one's note")
    finally:
        world.lab.is_public = False
    pull = world.lab.pulls[-1]
    assert world.hub.url not in pull["body"]

    log = world.script(digits(3, 6), call("pull_request", title="Six", body="More."), "Six now.")
    world.lab.set_job(world.lab.head(pull["head"]), "tests", "failure", log)
    mended = await world.slack.wait_for(root, "Six now.", timeout=60)
    assert "In kit" in mended.content and len(world.events(root, "run_opened")) == 1
    assert git(world.lab.bare, "show", f"{pull['head']}:money.py") == "DIGITS = 6"
    assert "/pull/" in pull["body"], "once it is private, a later push names the other"


async def test_the_other_project_keeps_its_mode_approvers_grants_and_budget_across_a_crash(world):
    tally = call("bash", command="touch one")
    task = Task(world, "bank", tally, call("bash", command="touch two"), "Touched.")
    barred = [Task(world, name, "Never.") for name in ("vault", "nowhere")]
    twin = Task(world, "bank", "Never.")
    root = await world.ask(calls(task.call, twin.call), calls(*(each.call for each in barred)), "Over.")
    card = await world.card(root, "touch one")
    await world.crash()

    await world.slack.click(card, "Approve")
    await world.slack.wait_for_ephemeral("UALICE", "aren't an approver")
    await world.slack.click(card, "Approve for this thread", user="UBOB")
    budget = await world.slack.wait_for(root, "budget of 2 steps", button="Continue")
    assert "In bank" in card.content and "In bank" in budget.content and "for this thread" in card.content
    grants = world.query("select project, session_id from grants")
    assert grants == [("bank", companions(world, root)["bank"])]
    await world.slack.click(budget, "Continue")
    await world.slack.wait_for(root, "Over.")

    done, busy, restricted, unknown = map(str, world.results(root))
    assert "It changes one, two" in done and "busy" in busy
    assert restricted == unknown and "vault" not in restricted
    assert list(companions(world, root)) == ["bank"] and world.count(root, "Touched.") == 1

    # A run of its own, while the thread has none.
    await world.slack.click(await world.slack.wait_for(root, "Touched."), "Undo")
    undo = await world.card(root, "Undo the last run")
    await typed(world, root, "yes")
    await world.slack.wait_for_ephemeral("UALICE", "A message can't decide this")
    await typed(world, root, "!stop")
    await until(lambda: "Withdrawn: Alice stopped the run" in undo.content, "the card to be withdrawn")


async def test_a_reply_is_answered_while_a_card_waits_and_a_correction_withdraws_it(world):
    task = Task(world, "lib", digits(0, 4), call("pull_request", title="Four", body="."))
    root = await world.ask(task.call)
    card = await world.card(root, "Approval needed: Open a pull request")
    progress = await world.slack.wait_for(root, "Waiting for the change in lib")
    assert "lib-1" not in progress.content

    asked = await world.reply(root, "It waits for your approval.")
    await world.slack.wait_for(root, "It waits for your approval.")
    assert "lib waits for a person to decide its card" in str(world.requests(asked)[0])
    await world.crash()

    correction = world.script(digits(4, 5), "Five.")
    steer = call("steer", name="lib", text=correction)
    reply = await world.slack.mention(
        world.script(steer, hold := Hold("Passed on."), "Five it is."), thread=root, user="UBOB"
    )
    await hold.reached()
    await world.slack.wait_for(root, "Five.", button="Undo")
    hold.release()
    await world.finished(reply)

    assert "corrected the task" in card.content and money(world, root) == "DIGITS = 5\n"
    assert "Your task in lib finished." in str(world.requests(root)[-1])
    assert world.count(root, "It waits for your approval.") == world.count(root, "Five it is.") == 1
    ((behind,),) = world.query(
        "select requesters from runs where session_id = ?", companions(world, root)["lib"]
    )
    assert "UBOB" in str(behind)


async def test_a_stop_ends_both_and_the_change_can_be_continued_then_handed_over(world):
    task = Task(world, "lib", digits(0, 4), hold := Hold())
    root = await world.ask(task.call, "Never.")
    await hold.reached()
    await world.slack.say("!stop", thread=root)
    await until(lambda: world.count(root, "Stopped by Alice") == 2, "both to stop")

    # This time the agent stops it.
    await world.reply(root, Task(world, "lib", hold := Hold()).call)
    await hold.reached()
    again = Task(world, "lib", digits(4, 5), "Five.")
    reply = await world.reply(root, call("steer", name="lib", stop=True), again.call, "Went on.")
    await world.finished(reply)
    assert "in lib was stopped. What was done in lib is kept there" in str(world.requests(reply)[1])
    assert "is kept there" in str(world.requests(reply)[0]) and money(world, root) == "DIGITS = 5\n"

    await world.settle()
    ids = world.session_id(root), companions(world, root)["lib"]
    world.query("update sessions set active_at = active_at - ? where id in (?, ?)", 91 * DAY, *ids)
    assert "Removed session" not in (await world.service.run("cleanup"))[1]
    await world.slack.wait_for(root, "Attached: change.patch", timeout=60)
    await world.settle()
    await world.service.run("cleanup")
    (patch,) = (file.data for each in world.slack.replies(root) for file in each.files)
    assert b"+DIGITS = 5" in patch and not world.query("select 1 from sessions where id in (?, ?)", *ids)


async def test_the_api_and_the_console_show_it_and_forgetting_takes_it_along(world):
    both, one = Client(world, "both"), Client(world, "one")
    secret = call("write", path="plans.txt", content="the marzipan merger\n")
    task = Task(world, "lib", secret, digits(0, 9), call("pull_request", title="Nine", body="."), "Nine.")
    run = await both.run(task.call, "Asked.", project="shop")
    assert [each["title"] for each in run["waiting_for"]] == ["lib: Open a pull request"]

    visitor = await visitor_with(await link_for(world, "UALICE"))
    path = f"/sessions/{run['session_id']}"
    await visitor.settle(path, "In lib", "Deny")
    page = text_of(await visitor.sees(path, "Asked."))
    (other,) = (run := await both.wait(run))["other_changes"]
    assert "Other projects" in page and "Checks failed" in page
    assert (run["verdict"], other["project"], other["verdict"]) == (None, "lib", "failed")
    theirs = f"/sessions/{other['session_id']}"
    assert buttons((await visitor.get(theirs)).text, "Open pull request")
    assert "+DIGITS = 9" in await both.get(f"/v1{theirs}/diff")
    assert (await both.get(f"/v1/runs/{other['run_id']}"))["usage"]["input_tokens"] > 0
    assert (await one.send("GET", f"/v1{theirs}/diff")).status == 404
    assert (await both.refusal("/v1/runs", prompt="More", session_id=other["session_id"]))[0] == 409

    assert (await both.get(f"/v1{theirs}"))["headline"] == "Checks failed"
    assert "Checks failed in lib" in text_of((await visitor.get("/?show=failing")).text)
    await visitor.post(f"{theirs}/review/comments", file="plans.txt", first="1", text="Which merger?")
    await visitor.post(f"{theirs}/review", text=world.script("A sweet one."))
    assert "plans.txt in lib, line 1" in text_of(await visitor.sees(path, "A sweet one."))
    await visitor.post(f"{theirs}/review/comments", file="plans.txt", first="1", text="Unsent")

    limited = await both.run(Task(world, "lib", "Never.").call, "No.", project="shop", editable=["*.py"])
    assert limited["other_changes"] == [] and "limits which files" in str(
        world.model.requests[-1].tool_results
    )

    assert (await both.send("POST", f"/v1{path}/forget", {"confirm": True})).status < 300
    await gone(world, "marzipan")
