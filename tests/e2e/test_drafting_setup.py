"""The agent drafts a setup, the service proves it, and only an admin's click gives it to other threads."""

import html
import json
import shutil
import tomllib
from pathlib import Path

import pytest
import pytest_asyncio

from tests.e2e.console import buttons, link_for, visitor_with
from tests.e2e.world import open_world
from tests.standins.github import GitHubStandin
from tests.standins.model import Hold, call
from tests.standins.slack.reading import nodes
from tests.support import commit_files, git, until

pytestmark = pytest.mark.asyncio(loop_scope="module")

ADMIN, USE, TOKEN = "UCAROL", "Use this setup", "token-of-the-index-0123"
FILES = {
    "README.md": "Run ./bootstrap.sh, start the tax server, and run `python3 suite.py`.\n",
    ".gitignore": "deps/\n__pycache__/\n",
    ".devcontainer/devcontainer.json": '{"image": "registry.example.com/dev:3"}',
    "rates.py": "FREE_FROM = 100\n",
    "bootstrap.sh": 'mkdir deps && echo "RATE = 19" >deps/tax.py && echo "token of ${#TOKEN}" >deps/seen\n',
    "suite.py": """\
import os, socket, unittest, rates, tax

class Rates(unittest.TestCase):
    def test_limit(self):
        self.assertGreater(rates.FREE_FROM, tax.RATE)

    def test_server(self):
        socket.create_connection(("127.0.0.1", int(os.environ["TAX_PORT"]))).close()

unittest.main()
""",
}
CHECK = '[[checks]]\nname = "suite"\nrun = "python3 suite.py"\n'
HALF = f'setup = "sh bootstrap.sh"\nenv = {{ PYTHONPATH = "deps" }}\n{CHECK}'
DRAFT = f"""\
setup = "sh bootstrap.sh"  # A comment is no part of it.
env = {{ PYTHONPATH = "deps", TAX_PORT = "8123", TAX_URL = "http://ada:letmein@localhost/<!here>" }}
{CHECK}
[[services]]
name = "tax"
run = "python3 -c 'import socket, time; s = socket.create_server((\\"\\", 8123)); time.sleep(600)'"
ready = "python3 -c 'import socket; socket.create_connection((\\"127.0.0.1\\", 8123))'"
"""
EDIT = call("edit", path="rates.py", old="100", new="80")
LOOK = call("bash", command='echo "port=$TAX_PORT"; cat deps/seen')


def trying(toml):
    return call("try_setup", toml=toml)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drafting")
    commit_files(plain := folder / "plain", FILES)
    own = {".threadsmith/environment.toml": 'build = "true"\n', ".threadsmith/checks.toml": CHECK}
    commit_files(folder / "filed", FILES | own)
    commit_files(folder / "moved", {"rates.py": FILES["rates.py"]})
    auto = {"repo": str(plain), "mode": "auto"}
    async with (
        open_world(folder, started=False, slack={"admins": [ADMIN]}) as world,
        GitHubStandin(folder / "hub", plain) as hub,
    ):
        world.service.config["projects"] = {
            "shop": auto | {"setup_secrets": ["TOKEN"]},
            "asks": {"repo": str(plain)},
            "barred": auto | {"rules": [{"tool": "pull_request", "action": "deny"}]},
            "filed": auto | {"repo": str(folder / "filed"), "env": {"TAX_PORT": "8123"}},
            "hub": {"repo": hub.git_url, "mode": "auto", "forge": {"token_env": "HUB_TOKEN"}},
            "desk": auto,
            "kept": auto,
            "moved": auto | {"repo": str(folder / "moved")},
        }
        world.service.variables |= {"TOKEN": TOKEN, "HUB_TOKEN": hub.token}
        world.hub = hub
        await world.start()
        yield world


async def draft(world, project, *steps, **how):
    message = await world.slack.mention(
        f'project={project} !setup "{(request := world.script(*steps))}"', **how
    )
    message.request = request
    return message


async def proved(world, project, toml=DRAFT):
    root = await draft(world, project, trying(toml), "It runs.")
    return root, await world.slack.wait_for(root, button=USE)


async def look(world, project):
    root = await world.ask(LOOK, "Looked.", options=f"project={project}", user="UBOB")
    await world.finished(root)
    return root, world.results(root)[0]


def shown_toml(card):
    """The code blocks that come before any that the draft only inherits."""
    texts = []
    for node in nodes(card.blocks):
        if node.get("type") == "context":
            break
        if node.get("type") == "rich_text_preformatted":
            texts.append(node["elements"][0]["text"])
    return tomllib.loads("\n".join(texts))


def accepted(world, project):
    rows = world.query("select cast(draft as text) from accepted_setups where project = ?", project)
    return json.loads(rows[0][0]) if rows else None


async def test_from_not_verified_to_a_setup_that_every_thread_uses(world):
    slack = world.slack
    root = await world.ask(EDIT, "Lowered.", options="project=shop")
    result = await slack.wait_for(root, "Not verified", button="Work out the setup")
    assert "!setup" in result.content
    assert "try_setup" not in str(world.requests(root))

    peeking = HALF.replace("sh bootstrap.sh", "echo got:$TOKEN:; exit 3")
    world.model.script("Work out this", trying(peeking), trying(HALF), trying(DRAFT), "It needs a server.")
    await slack.click(result, "Work out the setup")
    card = await slack.wait_for(root, button=USE, timeout=60)
    world.model.script("Work out this", "Nothing to do.")

    briefing = "\n".join(world.requests(root)[-1].user_texts)
    assert all(
        text in briefing for text in ("README.md", "registry.example.com/dev:3", "last result was Not")
    )
    _, broken, half, whole = world.results(root)
    assert broken.startswith("Not proved") and "got::" in broken
    assert "1 passed, 1 failed" in half and "TAX_PORT" in half
    assert whole.startswith("Proved") and "2 passed" in whole
    assert world.count(root, "A setup for shop") == 1
    assert shown_toml(card) == tomllib.loads(DRAFT)
    assert "will see the secrets TOKEN" in card.content and "suite: 2 passed" in card.content
    assert set(card.pings) == {ADMIN}

    await slack.click(card, USE, user="UALICE")
    await slack.wait_for_ephemeral("UALICE", "Only an admin can accept")
    _, before = await look(world, "shop")
    assert "port=\n" in before and "No such file" in before

    await world.crash()
    await slack.click(card, USE, user=ADMIN)
    await slack.wait_for(root, "Checks passed", timeout=60)
    assert accepted(world, "shop") == shown_toml(card)
    await until(lambda: card.buttons == ["Open pull request"] and "Accepted by" in card.content)
    assert (world.checkout(root) / "rates.py").read_text() == "FREE_FROM = 80\n"
    other, after = await look(world, "shop")
    assert f"port=8123\ntoken of {len(TOKEN)}" in after

    await slack.slash("setup show project=shop", user="UBOB")
    assert shown_toml(await slack.wait_for_ephemeral("UBOB", "accepted by Carol")) == tomllib.loads(DRAFT)
    await slack.say("!setup drop", thread=other, user="UBOB")
    await slack.wait_for_ephemeral("UBOB", "Only an admin can drop")
    await slack.say("!setup drop", thread=other, user=ADMIN)
    await slack.wait_for(other, "dropped the accepted setup of shop")
    again = await world.reply(other, LOOK, "Looked again.", user="UBOB")
    await world.finished(again)
    assert "port=\n" in world.results(again)[-1] and "No such file" in world.results(again)[-1]

    records = map(json.loads, (await world.service.run("audit"))[1].splitlines())
    ours = [each for each in records if each["kind"].startswith("setup_") and each["project"] == "shop"]
    assert sorted((each["kind"], each["actor"]["id"], tomllib.loads(each["toml"])) for each in ours) == [
        (kind, ADMIN, tomllib.loads(DRAFT)) for kind in ("setup_accepted", "setup_dropped")
    ]


async def test_a_draft_whose_tests_do_not_run_gets_no_card(world):
    drafts = {
        "setup = ": "can't be used",
        'setpu = "make"': "did you mean 'setup'?",
        f'setup = "echo {"x" * 5000}"': "larger than 5,000 bytes",
        f'setup = "echo {TOKEN}"': "one of the service's secrets",
        'setup = "true"': "Give the draft [[checks]]",
        CHECK.replace("python3 suite.py", "true"): "no test was seen to pass",
        f"{CHECK}lint = true": "Give the draft [[checks]]",
        CHECK: "No module named 'tax'",
        f'build = "echo cannot; false"\n{HALF}': "the build failed",
        f'{HALF}[[services]]\nname = "db"\nrun = "echo no disk; false"\nready = "false"': "no disk",
        # The trial is of the branch, which doesn't have what this thread wrote.
        HALF.replace("bootstrap.sh", "mine.sh"): "mine.sh",
    }
    mine = call("write", path="mine.sh", content=FILES["bootstrap.sh"])
    root = await draft(world, "desk", mine, *map(trying, drafts), "I give up.")
    await world.slack.wait_for(root, "I give up.", timeout=60)
    await world.settle()

    for result, cause in zip(world.results(root)[1:], drafts.values(), strict=True):
        assert result.startswith(("Not tried", "Not proved")) and cause in result
    assert world.count(root, "A setup for") == 0


async def test_a_linters_old_findings_do_not_keep_a_draft_from_being_proved(world):
    linter = '[[checks]]\nname = "style"\nrun = "echo rates.py:1: Wrong; false"\nlint = true\n'
    root = await draft(world, "desk", trying(HALF + linter), "Tried.")
    await world.slack.wait_for(root, "Tried.", timeout=60)

    [result] = world.results(root)
    assert result.startswith("Proved") and "style: 1 finding already" in result


async def test_an_old_thread_tries_its_draft_on_the_head_of_the_branch(world):
    root, _ = await look(world, "moved")
    commit_files(repo := Path(world.service.config["projects"]["moved"]["repo"]), FILES)
    await world.slack.say(f"!setup “{world.script(trying(DRAFT), 'It runs.')}”", thread=root, user="UBOB")
    card = await world.slack.wait_for(root, button=USE, timeout=60)

    assert git(repo, "rev-parse", "HEAD")[:10] in card.content
    assert "Worth reading: .devcontainer" in "\n".join(world.requests(root)[-1].user_texts)


async def test_the_agent_can_neither_try_a_draft_unasked_nor_call_what_is_for_people(world):
    steps = trying(DRAFT), call("draft_setup"), call("propose_setup", draft_id="x")
    root = await world.ask(*steps, "Tried.", options="project=desk")
    await world.finished(root)

    assert [result[:23] for result in world.results(root)] == ["There is no tool called"] * 3


async def test_trying_asks_as_the_setup_tool_does(world):
    root = await draft(world, "asks", trying(CHECK), trying(HALF), trying(DRAFT), "It runs.")
    asking = await world.card(root, "can reach any public host")
    assert "python3 suite.py" in asking.content
    await world.slack.click(asking, "Deny")
    await world.slack.click(await world.card(root, "bootstrap.sh"), "Approve for this thread")
    await world.slack.wait_for(root, button=USE, timeout=60)

    assert world.results(root)[0].startswith("Not run: Alice denied")
    assert len(world.events(root, "wait_opened")) == 2
    assert accepted(world, "asks") is None


async def test_it_is_refused_where_it_could_not_work_and_the_slash_command_starts_a_thread(world):
    await draft(world, "desk mode=plan", "Never.")
    await world.slack.wait_for_ephemeral("UALICE", "Plan mode can't try a setup")
    busy = await world.ask(thinking := Hold(), options="project=desk")
    await thinking.reached()
    await world.slack.say("!setup", thread=busy)
    await world.slack.wait_for_ephemeral("UALICE", "A run is under way here")
    thinking.release()

    asked = await world.ask("It isn't.", options="project=desk !setup is broken, why?")
    await world.slack.wait_for(asked, "It isn't.")
    assert world.events(asked, "call_started") == []

    world.model.script("Work out this", "Nothing to do.")
    await world.slack.slash("setup project=desk")
    root = await world.slack.wait_for_message(text="asked: !setup project=desk")
    await world.slack.wait_for(root, "Nothing to do.")
    await world.settle()
    assert len(world.events(root, "order_placed")) == 1
    assert world.count(root, "Done ·") <= 1


async def test_the_largest_draft_is_shown_whole_with_what_overrides_it(world):
    lines = "\n".join(f": {number} '&<>' `true` é" for number in range(185))
    large = f"build = '''\n{lines}'''\n{DRAFT}"
    root, card = await proved(world, "filed", large)

    assert len(world.events(root, "setup_proved")[0]["toml"].encode()) > 4000
    assert shown_toml(card) == tomllib.loads(large)
    assert "The config overrides this draft's env.TAX_PORT" in card.content
    assert "environment.toml overrides this draft's build" in card.content
    assert "checks.toml overrides this draft's checks" in card.content


async def test_the_pull_request_holds_the_setup_alone_and_needs_no_acceptance(world):
    hub = world.hub
    root = await draft(world, "hub", EDIT, trying(DRAFT), "It runs.")
    card = await world.slack.wait_for(root, button=USE)
    await world.slack.click(card, "Open pull request")
    await world.slack.wait_for(root, "Opened pull request #")
    await world.slack.click(card, "Open pull request")
    await world.slack.wait_for(root, "is open already")

    (pull,) = hub.pulls
    paths = git(hub.bare, "diff", "--name-only", "main", pull["head"]).split()
    assert paths == [".threadsmith/checks.toml", ".threadsmith/environment.toml"]
    checks, recipe = (tomllib.loads(git(hub.bare, "show", f"{pull['head']}:{path}")) for path in paths)
    assert checks | recipe == tomllib.loads(DRAFT) and "2 passed" in pull["body"]

    git(hub.bare, "update-ref", "refs/heads/main", pull["head"])
    later = await world.ask(EDIT, "Lowered.", options="project=hub")
    await world.slack.wait_for(later, "Checks passed", timeout=60)
    assert accepted(world, "hub") is None


async def test_a_rule_on_pull_requests_binds_that_of_a_setup(world):
    root, card = await proved(world, "barred")
    await world.slack.click(card, "Open pull request")
    await world.slack.wait_for(root, "denies it")

    assert git(world.service.config["projects"]["barred"]["repo"], "branch", "--list", "threadsmith/*") == ""


async def test_the_console_drafts_accepts_replaces_and_drops(world):
    alice, admin = [await visitor_with(await link_for(world, user)) for user in ("UALICE", ADMIN)]
    path = await alice.start(f"!setup “{world.script(trying(HALF), 'Half runs.')}”", "desk", shared="on")
    assert USE not in await alice.sees(path, "Half runs.")
    await until(lambda: not world.query("select 1 from runs where ended_at is null"), "the run to end")
    await alice.post(f"{path}/messages", text=f"!setup “{world.script(trying(DRAFT), 'All runs.')}”")
    page = await admin.sees(path, "All runs.")
    assert USE in page and "ada:letmein@localhost/<!here>" in html.unescape(page)
    assert "<!here>" not in page
    first, second = buttons(page, USE)

    assert "Only an admin" in (await alice.press(first)).text
    assert "no longer kept" in (await admin.press(f"{first}other")).text
    assert accepted(world, "desk") is None
    for button, toml in ((first, HALF), (second, DRAFT)):
        await admin.press(button)
        assert accepted(world, "desk") == tomllib.loads(toml)
    assert "in use already" in (await admin.press(second)).text
    await alice.press(buttons(page, "Open pull request")[-1])
    await alice.sees(path, "Pushed the setup to the branch")

    assert "TAX_PORT" in await alice.sees(f"{path}/checks", "accepted by Carol")
    assert "Only an admin" in (await alice.say(path, "!setup drop")).text
    await admin.say(path, buttons((await admin.get(f"{path}/checks")).text, "Drop this setup")[0])
    assert accepted(world, "desk") is None


async def test_an_accepted_setup_outlives_its_session_and_a_restore_but_no_card_gains_secrets(
    world, tmp_path
):
    service = world.service
    (root, card), (_, stale) = await proved(world, "kept"), await proved(world, "desk")
    await world.slack.click(card, USE, user=ADMIN)
    await world.slack.wait_for(root, "Checks passed", timeout=60)
    await world.settle()
    world.query("update sessions set active_at = 1 where id = ?", session := world.session_id(root))
    assert f"Removed session {session}" in (await service.run("cleanup"))[1]
    assert (await service.run("backup", str(tmp_path / "backup.zip")))[0] == 0

    await service.stop()
    service.data.rename(tmp_path / "lost")
    if world.postgres:
        world.query("drop schema public, dbos cascade")
        world.query("create schema public")
    assert (await service.run("restore", str(tmp_path / "backup.zip")))[0] == 0
    service.config["projects"]["desk"] = service.config["projects"]["desk"] | {"setup_secrets": ["TOKEN"]}
    await world.start()

    assert "port=8123\ntoken of 0" in (await look(world, "kept"))[1]
    await world.slack.click(stale, USE, user=ADMIN)
    await world.slack.wait_for_ephemeral(ADMIN, "secrets that this card doesn't name")
    assert accepted(world, "desk") is None


async def test_without_a_sandbox_trying_asks_even_in_auto_mode(tmp_path):
    (tmp_path / "bin").mkdir()
    for program in ("git", "sh", "rm", "chmod", "cat", "cp", "mv", "mkdir", "xargs", "find", "sed", "grep"):
        (tmp_path / "bin" / program).symlink_to(shutil.which(program))
    async with open_world(tmp_path, projects={"shop": {"mode": "auto"}}, started=False) as world:
        world.service.variables["PATH"] = str(tmp_path / "bin")
        await world.start()
        marking = trying(f'setup = "echo >{tmp_path}/ran"\n{CHECK}')
        root = await draft(world, "shop", marking, "Tried.")
        card = await world.card(root, "It will run unconfined")
        assert f"echo >{tmp_path}/ran" in card.content and not (tmp_path / "ran").exists()

        await world.slack.click(card, "Approve")
        await world.slack.wait_for(root, "Tried.")
        assert (tmp_path / "ran").exists()


async def test_with_no_admin_the_refusal_names_the_ways_to_accept(tmp_path):
    commit_files(tmp_path / "plain", FILES)
    async with open_world(tmp_path, started=False) as world:
        world.service.config["projects"] = {"shop": {"repo": str(tmp_path / "plain"), "mode": "auto"}}
        await world.start()
        _, card = await proved(world, "shop")
        await world.slack.click(card, USE)
        refusal = await world.slack.wait_for_ephemeral("UALICE", "Only an admin can accept")

        assert "threadsmith login" in refusal.content and "Ask one" not in refusal.content
