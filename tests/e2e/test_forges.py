"""GitHub and GitLab against their stand-ins, and a repository with no forge."""

import asyncio
import shutil

import pytest
import pytest_asyncio

from tests.e2e.world import open_world
from tests.standins.github import GitHubStandin
from tests.standins.gitlab import GitLabStandin
from tests.standins.model import call
from tests.support import commit_files, git, until

pytestmark = pytest.mark.asyncio(loop_scope="module")

EDIT = call("edit", path="rates.py", old="100", new="80")
OPEN = call("pull_request", title="Lower the limit", body="For @acme/all.\n/merge")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forges")
    async with (
        open_world(folder, started=False) as world,
        GitHubStandin(folder / "hub", world.repository) as hub,
        GitLabStandin(folder / "lab", world.repository) as lab,
    ):
        app = {"app_id": hub.app_id, "app_key_env": "APP_KEY"}
        token = {"kind": "gitlab", "token_env": "LAB_TOKEN"}
        world.service.config["projects"] |= {
            "hub": {"repo": hub.git_url, "mode": "auto", "forge": app},
            "lab": {"repo": lab.git_url, "mode": "auto", "forge": token},
        }
        world.service.variables |= {"APP_KEY": hub.private_key, "LAB_TOKEN": lab.token}
        world.forges = {"hub": hub, "lab": lab}
        await world.start()
        yield world


async def crash_at(world, pause):
    await asyncio.wait_for(pause.reached.wait(), 60)
    await world.crash()


@pytest.mark.parametrize("name", ["hub", "lab"])
async def test_a_draft_is_opened_updated_reviewed_and_its_ci_read(world, name):
    forge = world.forges[name]
    forge.log = b"noise\n" * 9000 + b"\x1b[31mFAILED test_rates\x1b[0m\n"
    remark = {"path": "rates.py", "line": 1, "body": "Why?\n/close"}
    root = await world.ask(
        EDIT,
        OPEN,
        call("write", path="more.txt", content="more\n"),
        call("pull_request", title="Add more", body="Now with more."),
        call("forge", action="review", body="Fine.", comments=[remark]),
        *(call("forge", action=action) for action in ("review_comments", "ci")),
        call("forge", action="log", job=77),
        "Done.",
        options=f"project={name}",
    )
    await world.slack.wait_for(root, "Done.", timeout=60)
    (pull,), read = forge.pulls, str(world.results(root))

    assert git(forge.bare, "log", "--format=%s", f"main..{pull['head']}") == "Add more\nLower the limit"
    assert "**Not verified**" in pull["body"]
    assert pull["draft"] and "Now with more." in pull["body"]
    assert all(
        text in read for text in ("(rates.py:1)", "(job=77)", "FAILED test_rates", "Earlier text: offset")
    )
    assert world.forges["lab"].quick_actions == []

    pull["talk"] += [{"body": f"note {number}."} for number in range(40)]
    pages = (call("forge", action="review_comments", page=page) for page in (1, 2))
    reader = await world.ask(*pages, "Read.", options=f"project={name} pr=#1")
    await world.slack.wait_for(reader, "Read.")
    first, second = map(str, world.results(reader))
    assert "page=2" in first and "note 39." not in first and "note 39." in second
    await world.slack.say("!diff", thread=reader)
    await world.slack.wait_for(reader, "+FREE_FROM = 80")


async def test_kills_around_the_opening_and_a_review_repeat_neither(world):
    hub = world.forges["hub"]
    before, pause = len(hub.pulls), hub.pause("POST", "/pulls", after_effect=False)
    root = await world.ask(
        EDIT, OPEN, call("forge", action="review", body="Fine."), "Done.", options="project=hub"
    )
    for ending in ("/pulls", "/reviews"):
        await asyncio.wait_for(pause.reached.wait(), 60)
        await world.service.kill()
        pause = hub.pause("POST", ending, after_effect=True)
        await world.start()
    await crash_at(world, pause)
    await world.slack.wait_for(root, "Done.", timeout=60)

    (pull,) = hub.pulls[before:]
    assert git(hub.bare, "rev-list", "--count", f"main..{pull['head']}") == "1"
    assert (len(pull["reviews"]), world.count(root, "Opened pull request")) == (1, 1)
    assert "@acme" not in pull["body"] and world.events(root, "merged") == []
    stored = b"".join(path.read_bytes() for path in world.service.folder.rglob("*") if path.is_file())
    assert hub.minted and not any(token.encode() in stored for token in hub.minted)


async def test_sessions_with_one_topic_share_a_pull_request_while_it_is_open(world):
    lab = world.forges["lab"]
    before = len(lab.pulls)
    # Only a schedule sets a topic.
    world.query(
        "create trigger topics after insert on sessions "
        "begin update sessions set topic = 'audit' where id = new.id; end"
    )
    try:
        for firing in range(3):
            if firing == 2:
                lab.pulls[-1]["state"] = "closed"
            root = await world.ask(
                call("bash", command=f"echo {firing} >> log"), OPEN, "Done.", options="project=lab"
            )
            await world.slack.wait_for(root, "Done.")
    finally:
        world.query("drop trigger topics")

    logs = {pull["head"]: git(lab.bare, "show", f"{pull['head']}:log") for pull in lab.pulls[before:]}
    assert logs == {"threadsmith/audit": "0\n1", "threadsmith/audit--2": "2"}


async def test_catching_up_hands_over_conflicts_and_then_pushes_a_merge(world):
    slack, origin = world.slack, world.repository
    root = await world.ask(EDIT, "The secret plan.", options="project=shop", channel=slack.dm("UALICE"))
    await slack.click(await slack.wait_for(root, "The secret plan."), "Open pull request")
    await slack.wait_for(root, "Pushed the branch threadsmith/update-rates-py-")
    (first,) = world.events(root, "pushed")
    assert (
        git(origin, "log", "-1", "--format=%B", first["commit"])
        == "Update rates.py\n\n- `rates.py`\n\nRequested-by: Alice"
    )
    assert "forge" not in world.requests(root)[0].tools

    moved = commit_files(origin, {"rates.py": "FREE_FROM = 90\n", "upstream.txt": "new\n"})
    status = call("bash", command="git status --short; git rev-parse HEAD")
    reply = await world.reply(root, call("catch_up"), OPEN, status, "Conflict.")
    await slack.wait_for(root, "Conflict.")
    conflict, refusal, own_git = map(str, world.results(reply)[-3:])
    assert "conflict with" in conflict and "markers are left in `rates.py`" in refusal
    assert " M rates.py" in own_git and moved in own_git and "upstream.txt" not in own_git
    await slack.say("!undo", thread=root)
    await slack.wait_for(root, "nothing to undo")

    shutil.rmtree(world.checkout(root))
    await world.reply(root, call("bash", command="echo 'FREE_FROM = 85' > rates.py"), "Resolved.")
    await slack.click(await slack.wait_for(root, "Resolved."), "Open pull request")
    await until(lambda: world.count(root, "Pushed the branch") == 2)
    branch = first["destination"]["branch"]
    assert git(origin, "log", "-1", "--format=%P", branch) == f"{first['commit']} {moved}"
    assert git(origin, "diff", "--name-only", "main", branch) == "rates.py"
    await slack.say("!diff", thread=root)
    assert "upstream.txt" not in (await slack.wait_for(root, "-FREE_FROM = 90")).content


async def test_doctor_checks_each_forges_credentials(world):
    variables = world.service.variables
    world.service.variables = variables | {"LAB_TOKEN": "an-expired-token"}
    code, output, _ = await world.service.run("doctor")
    world.service.variables = variables

    said = " ".join(output.split())
    assert code == 1 and "GitHub App 4711 has access to acme/shop" in said
    assert "(401 Unauthorized). Check the token in LAB_TOKEN" in said


async def test_a_rewritten_branch_is_built_on_and_its_conflicts_stop_the_push(world):
    slack, origin = world.slack, world.repository
    root = await world.ask(call("write", path="mine.txt", content="one\n"), "First.", options="project=shop")
    await slack.click(await slack.wait_for(root, "First."), "Open pull request")
    await slack.wait_for(root, "Pushed the branch")
    branch = world.events(root, "pushed")[0]["destination"]["branch"]
    git(origin, "checkout", "-B", branch, "main")
    rewritten = commit_files(origin, {"mine.txt": "theirs\n"})
    git(origin, "checkout", "main")

    await world.reply(root, call("bash", command="echo two > mine.txt"), "Second.")
    await slack.click(await slack.wait_for(root, "Second."), "Open pull request")
    await slack.wait_for(root, "Reply to have me resolve the conflicts")
    assert git(origin, "rev-parse", branch) == rewritten
    assert "<<<<<<< this-thread\ntwo\n" in (world.checkout(root) / "mine.txt").read_text()

    await world.reply(root, call("bash", command="echo both > mine.txt"), "Third.")
    await slack.click(await slack.wait_for(root, "Third."), "Open pull request")
    await until(lambda: world.count(root, "Pushed the branch") == 2)
    assert git(origin, "log", "-1", "--format=%P", branch) == rewritten
