"""Tests changed, and who can accept it: in Slack, in the console, over HTTP and from the command line."""

import asyncio
import json
import os
import re
import subprocess

import mcp
import pytest
import pytest_asyncio

from tests.e2e.api import Client, token_of, with_clients
from tests.e2e.console import buttons, link_for, visitor_with
from tests.e2e.service import INSTALLED
from tests.e2e.world import allow_colleagues, open_world
from tests.standins.model import Hold, call, calls
from tests.support import commit_files, until

pytestmark = pytest.mark.asyncio(loop_scope="module")

ACCEPT = "Accept test changes"
SHOP = {
    "rates.py": "def fee():\n    return 5\n",
    "test_rates.py": (
        "import unittest\n\nfrom rates import fee\n\n\nclass Rates(unittest.TestCase):\n"
        "    def test_fee(self):\n        self.assertEqual(fee(), 5)\n"
    ),
}
CHECKS = [{"name": "tests", "run": "python3 -m unittest -v"}]
TWO_OF_QA = {
    "tool": "accept_tests",
    "path": "test_*.py",
    "action": "ask",
    "approvers": ["SQA"],
    "approvals": 2,
}
PROJECTS = {
    "shop": {
        "channels": ["CGENERAL"],
        "mode": "auto",
        "rules": [{"tool": "accept_tests", "action": "allow"}],
    },
    "bank": {
        "users": ["UALICE", "UCAROL"],
        "approvers": ["UALICE", "UBOB", "UCAROL"],
        "self_approval": False,
    },
    "vault": {"rules": [TWO_OF_QA]},
    "pair": {"rules": [{"tool": "accept_tests", "action": "ask", "approvals": 2}]},
    "museum": {"rules": [{"tool": "accept_tests", "action": "deny"}]},
}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("changed")
    commit_files(folder / "shop", SHOP)
    shared = {"repo": str(folder / "shop"), "checks": CHECKS, "rework_rounds": 0}
    projects = {name: shared | own for name, own in PROJECTS.items()}
    clients = with_clients(
        ci={"projects": ["shop"]},
        lead={"projects": ["shop"], "approver": True},
        alice={"projects": ["bank", "pair"], "approver": True},
    )
    people = {"alice": {"slack": "UALICE", "clients": ["alice"]}}
    async with open_world(folder, projects=projects, people=people, started=False, **clients) as world:
        world.slack.add_user("UDAN", "Dan")
        world.slack.add_group("SQA", ["UBOB", "UCAROL", "UDAN"])
        await world.start()
        allow_colleagues(world, "CGENERAL", "bank")
        yield world


def new_fee(old=5, new=6):
    edits = (call("edit", path=path, old=str(old), new=str(new)) for path in SHOP)
    return calls(*edits), "Raised, and now all Checks passed."


async def changed(world, project="shop"):
    root = await world.ask(*new_fee(), options=f"project={project}")
    return root, await world.slack.wait_for(root, "Tests changed", timeout=90)


async def press(world, card, user):
    """What that person alone is told."""
    told = len(world.slack.ephemerals(user))
    await world.slack.click(card, ACCEPT, user=user)
    await world.settle()
    return " ".join(each.content for each in world.slack.ephemerals(user)[told:])


async def passed(world, root):
    return await world.slack.wait_for(root, "Checks passed", timeout=90)


async def test_a_click_turns_tests_changed_into_a_pass_and_the_agent_is_told(world):
    root, card = await changed(world)
    await world.finished(root, "warning")
    assert card.text.startswith("Tests changed") and "Checks passed" not in card.content
    assert re.search(r"(?s)test_fee.*Before.*fee\(\), 5.*Now.*fee\(\), 6.*test_rates.py", card.content)
    await world.slack.open_home("UALICE")
    await world.slack.wait_for_home("UALICE", "Tests changed")
    question = await world.reply(root, "Trust me.")
    await world.finished(question, "warning")
    stale = card.copy()

    assert await press(world, card, "UBOB") == ""
    assert "Bob accepted" in (await passed(world, root)).content
    assert ACCEPT not in card.buttons and "Bob accepted these test changes" in card.content
    assert "Bob already accepted" in await press(world, stale, "UALICE")
    assert len(world.events(root, "changed_tests_accepted")) == 1

    await world.finished(thanks := await world.reply(root, "Good."), "white_check_mark")
    assert any("Bob accepted your changes" in text for text in world.requests(thanks)[-1].user_texts)


async def test_an_old_result_cannot_accept_newer_contents(world):
    root, old = await changed(world)
    await world.reply(root, *new_fee(6, 7))
    new = await world.slack.wait_for(root, "fee(), 7", timeout=90)

    assert "has changed since this result" in await press(world, old, "UBOB")
    assert world.events(root, "changed_tests_accepted") == []
    await press(world, new, "UBOB")
    await passed(world, root)


async def test_requesters_cannot_accept_their_change_and_an_approver_need_not_be_a_user(world):
    root, card = await changed(world, "bank")
    assert "UBOB" in card.pings
    note = call("write", path="notes.md", content="Raised.\n")
    await world.finished(await world.ask(note, "Noted.", thread=root, user="UCAROL"), "warning")

    assert "needs someone else" in await press(world, card, "UALICE")
    assert "needs someone else" in await press(world, card, "UCAROL")
    assert "aren't an approver" in await press(world, card, "UDAN")
    hold = Hold("Nothing to do.")
    await world.ask(hold, thread=root)
    await hold.reached()
    assert "as soon as the current run has ended" in await press(world, card, "UBOB")
    hold.release()
    await passed(world, root)
    assert not any(ACCEPT in each.buttons for each in world.slack.replies(root))

    _, output, _ = await world.service.run("audit", "--session", world.session_id(root))
    *records, accepted = [
        each for each in map(json.loads, output.splitlines()) if "changed_tests" in each["kind"]
    ]
    assert [(each["kind"].rpartition("_")[2], each["actor"]["id"]) for each in records] == [
        ("refused", "UALICE"),
        ("refused", "UCAROL"),
        ("refused", "UDAN"),
        ("voted", "UBOB"),
    ]
    assert ([each["id"] for each in accepted["by"]], list(accepted["changes"]["files"])) == (
        ["UBOB"],
        ["test_rates.py"],
    )
    assert "assertEqual" not in json.dumps(accepted)


async def test_a_fork_does_not_free_a_change_of_its_requesters(world):
    root, _ = await changed(world, "bank")
    await world.slack.mention("!fork", thread=root, user="UCAROL")
    fork = await world.slack.wait_for_message(text="Carol's fork of")
    await world.slack.wait_for(fork, "same conversation")
    await world.slack.mention("!check", thread=fork)

    card = await world.slack.wait_for(fork, button=ACCEPT, timeout=90)
    assert "needs someone else" in await press(world, card, "UALICE")
    assert "needs someone else" in (await accept_as_alice(world, fork)).problem[1]


async def accept_as_alice(world, root):
    alice = Client(world, "alice")
    run_id = (await alice.get(f"/v1/sessions/{world.session_id(root)}"))["latest_run_id"]
    changes = (await alice.get(f"/v1/runs/{run_id}"))["changed_tests"]
    return await alice.send("POST", f"/v1/runs/{run_id}/acceptance", {"id": changes["id"]})


async def test_a_person_accepts_once_from_slack_and_by_their_token(world):
    root, card = await changed(world, "pair")

    assert "needs someone else's too" in await press(world, card, "UALICE")
    assert "You have already accepted" in (await accept_as_alice(world, root)).problem[1]
    assert world.events(root, "changed_tests_accepted") == []


async def test_a_rule_can_ask_for_two_and_a_vote_lapses_with_its_right(world):
    root, card = await changed(world, "vault")

    assert "aren't an approver" in await press(world, card, "UALICE")
    assert "needs someone else's too" in await press(world, card, "UBOB")
    assert "Accepted so far by Bob" in card.content
    assert "You have already accepted" in await press(world, card, "UBOB")
    world.slack.add_group("SQA", ["UCAROL", "UDAN"])
    assert "needs someone else's too" in await press(world, card, "UCAROL")
    await world.crash()
    await press(world, card, "UDAN")
    assert "Carol and Dan accepted" in (await passed(world, root)).content


async def test_a_rule_can_let_nobody_accept_and_no_rule_or_mode_accepts_by_itself(world):
    root, card = await changed(world, "museum")
    assert ACCEPT not in card.buttons and "Nobody can accept changed tests here" in card.content
    bob = await visitor_with(await link_for(world, "UBOB"))
    changes = world.events(root, "run_ended")[0]["checks"]["changed_tests"]["id"]
    run_id = world.query("select id from runs where session_id = ?", world.session_id(root))[0][0]
    answer = await bob.press(f"accept_tests {run_id} {changes}")
    assert (answer.status, len(world.events(root, "changed_tests_refused"))) == (403, 1)

    _, output, _ = await world.service.run("policy", "accept_tests", "--project", "shop")
    assert output.startswith("ask: only a person can accept changed tests")
    root = await world.ask(call("accept_tests"), "I tried.")
    await world.finished(root)
    assert world.events(root, "call_finished")[0]["outcome"] == "error"


async def test_the_console_shows_and_accepts(world):
    root, card = await changed(world)
    bob, path = await visitor_with(await link_for(world, "UBOB")), f"/sessions/{world.session_id(root)}"
    page = await bob.sees(path, ACCEPT)
    assert "Checks passed" not in page and re.search(r"(?s)Before.*fee\(\), 5.*Now.*fee\(\), 6", page)
    assert '"badge warn">Tests changed' in (await bob.get(f"/?q={root.request.split()[1][1:]}")).text
    assert "Tests changed" in (await bob.get(f"{path}/checks")).text

    (button,) = buttons(page, ACCEPT)
    assert (await bob.press(f"{button.rpartition(' ')[0]} other")).status == 400
    await bob.press(button)

    assert ACCEPT not in await bob.sees(path, "Checks passed")
    await until(lambda: ACCEPT not in card.buttons, "the button to go from Slack")


async def test_over_http_only_an_approver_accepts_and_only_that_id(world):
    ci, lead = Client(world, "ci"), Client(world, "lead")
    run = await ci.run(*new_fee())
    changes, path = run["changed_tests"], f"/v1/runs/{run['id']}/acceptance"
    assert (run["verdict"], run["reason"], run["headline"]) == (
        "unverified",
        "tests_changed",
        "Tests changed",
    )
    assert changes["files"] == ["test_rates.py"] and "fee(), 6" in changes["tests"][0]["new"]
    assert (await ci.get(f"/v1/runs/{run['id']}/checks"))["changed_tests"] == changes
    assert (await ci.get(path))["status"] == "open"

    assert (await ci.refusal(path, id=changes["id"]))[0] == 403
    assert (await lead.refusal(path, id="other"))[0] == 409
    accepted = await lead.post(path, id=changes["id"])
    check = await ci.wait({"id": accepted["check_run_id"]})

    assert (accepted["status"], accepted["approved_by"]) == ("accepted", ["client:lead"])
    assert (check["verdict"], check["reason"], check["changed_tests"]) == ("passed", None, None)
    assert (
        check["evidence"]["accepted_by"] == ["lead"] and "lead accepted" in check["evidence"]["sentences"][0]
    )
    assert (await lead.refusal(path, id=changes["id"]))[0] == 409
    assert (await ci.send("GET", f"/v1/runs/{check['id']}/acceptance")).status == 404
    events = await ci.events(run)
    assert [each["headline"] for each in events if each["type"] == "run_ended"] == [
        "Tests changed",
        "Checks passed",
    ]
    assert [each["changes_id"] for each in events if each["type"] == "changed_tests_accepted"] == [
        changes["id"]
    ]


def as_lead(world):
    service = {"THREADSMITH_URL": world.service.url, "THREADSMITH_TOKEN": token_of("lead")}
    return {"PATH": os.environ["PATH"], "LANG": "C.UTF-8"} | service


async def test_another_agent_is_told_to_ask_its_user(world):
    server = mcp.StdioServerParameters(command=INSTALLED[0], args=["mcp"], env=as_lead(world))
    async with mcp.Client(server) as agent:
        task = (await agent.call_tool("run_task", {"prompt": world.script(*new_fee())})).structured_content

    assert (task["headline"], task["changed_tests"]["count"]) == ("Tests changed", 1)
    assert f"threadsmith accept-tests {task['id']}" in task["next_step"]


async def smith(world, *arguments):
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    process = await asyncio.create_subprocess_exec(*INSTALLED, *arguments, env=as_lead(world), **streams)
    output, _ = await process.communicate()
    print(output.decode())
    return process.returncode, output.decode()


async def test_the_command_line_exits_with_4_and_accepts_what_it_has_shown(world):
    code, output = await smith(world, "ask", world.script(*new_fee()))
    assert (code, "Tests changed" in output, "Checks passed" in output) == (4, True, False)
    run_id = re.search(r"accept-tests (run_\w+)", output)[1]
    assert "Tests changed" in (await smith(world, "runs", "--limit", "1"))[1]

    code, output = await smith(world, "accept-tests", run_id)
    assert (code, "fee(), 6" in output) == (2, True)
    code, output = await smith(world, "accept-tests", run_id, "--id", re.search(r"--id (\w+)", output)[1])
    assert (code, "Checks passed" in output) == (0, True)
