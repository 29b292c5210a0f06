"""The command line and the MCP server, as real processes, against a service that has no Slack."""

import asyncio
import json
import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import asynccontextmanager
from importlib.metadata import version

import mcp
import pytest
import pytest_asyncio
from aiohttp import ClientSession, web
from aiohttp.test_utils import TestServer as Server
from typer.testing import CliRunner

from bot.cli.main import app
from tests.bot.cli.terminal import terminal
from tests.e2e.api import Client, token_of, with_clients
from tests.e2e.ports import free_port
from tests.e2e.service import INSTALLED
from tests.e2e.world import COUNT, open_world
from tests.standins.model import Failing, Hold, call, calls

pytestmark = pytest.mark.asyncio(loop_scope="module")

EDIT = call("edit", path="rates.py", old="100", new="80")
READ = call("read", path="notes.txt")
HOSTILE = "\x1b]52;c;aGk=\x07\x1b[2J\x9b1m\r\u202e[red]x[/red]"
SHOWN = r"\x1b]52;c;aGk=\x07\x1b[2J\x9b1m\r\u202e[red]x[/red]"
PROJECTS = {
    "shop": {"checks": [{"name": "rate", "run": "grep FREE_FROM rates.py"}], "rework_rounds": 0},
    "careful": {"mode": "edit"},
    "thrifty": {"budget": {"steps": 1}},
}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def world(tmp_path_factory):
    clients = with_clients(ci={"projects": ["shop"]}, lead={"projects": list(PROJECTS), "approver": True})
    folder, server = tmp_path_factory.mktemp("clients"), {"port": (port := free_port())}
    server["public_url"] = f"http://127.0.0.1:{port}"
    async with open_world(folder, transport=None, projects=PROJECTS, server=server, **clients) as world:
        yield world


@pytest.fixture
def lead(world):
    return Client(world, "lead")


def variables(world, name, **own):
    given = {"THREADSMITH_URL": world.service.url, "THREADSMITH_TOKEN": token_of(name)}
    return {"PATH": os.environ["PATH"], "LANG": "C.UTF-8"} | given | own


async def launch(world, *arguments, name="ci", stdin=subprocess.DEVNULL, **own):
    streams = {"stdin": stdin, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return await asyncio.create_subprocess_exec(
        *INSTALLED, *arguments, env=variables(world, name, **own), **streams
    )


async def outcome(process, given=None):
    try:
        output, errors = await asyncio.wait_for(process.communicate(given), 90)
    finally:
        if process.returncode is None:
            process.kill()
    print(output.decode(), errors.decode())
    assert b"Traceback" not in errors
    return process.returncode, output.decode(), errors.decode()


async def smith(world, *arguments, given=None, **how):
    stdin = subprocess.DEVNULL if given is None else subprocess.PIPE
    return await outcome(await launch(world, *arguments, stdin=stdin, **how), given)


def named(kind, text):
    return re.search(rf"{kind}_[0-9a-f]+", text)[0]


async def test_the_version_is_printed():
    done = CliRunner().invoke(app, ["--version"])

    assert (done.exit_code, done.output) == (0, f"threadsmith {version('threadsmith')}\n")


async def test_help_imports_nothing_heavy():
    probe = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr));"
        "from bot.cli.main import main; main()"
    )
    done = subprocess.run([sys.executable, "-c", probe, "ask", "--help"], capture_output=True, text=True)

    assert (done.returncode, "Exit codes" in done.stdout) == (0, True)
    assert {"bot.api", "core.config", "httpx2", "mcp", "aiohttp", "sqlalchemy", "rich"} & set(
        done.stderr.split()
    ) == set()


async def test_the_answer_goes_to_output_and_nothing_of_the_models_drives_the_terminal(world, lead):
    writing = calls(call("write", path="a\x1b[31m.txt", content="x"), text=HOSTILE)
    request = world.script(writing, f"Done {HOSTILE} 👩‍💻")
    code, output, errors = await smith(world, "ask", request, given="\ufeffa log\r\nline".encode())

    assert (code, output) == (0, f"Done {SHOWN} 👩‍💻\n")
    assert "[red]x[/red]" in errors and "Checks passed" in errors
    assert not re.search("[\x1b\x07\x9b\r\u202e]", errors)
    assert f"{request}\n\n<stdin>\na log\nline\n</stdin>" in world.model.requests[-1].user_texts[-1]

    await lead.run("Someone else's.", project="shop")
    breaking = world.script(call("bash", command="echo > rates.py"), HOSTILE)
    code, output, _ = await smith(world, "ask", "--continue", "--format", "json", given=breaking.encode())
    run = json.loads(output)
    assert (code, run["verdict"], run["session_id"]) == (3, "failed", named("ses", errors))
    assert (output.isascii(), run["answer"]) == (True, HOSTILE)


async def test_a_run_can_be_narrowed_and_a_failed_one_has_its_own_exit_code(world):
    straying = world.script(call("write", path="stray.txt", content="x"), EDIT, "Lowered.")
    limits = ["--tool", "edit", "--tool", "Write", "--editable", "*.py", "--check", "grep 80 rates.py"]
    narrowed, idle, failed = await asyncio.gather(
        smith(world, "ask", straying, *limits, "--must-change"),
        smith(world, "ask", world.script("Nothing to do."), "--must-change"),
        smith(world, "ask", world.script(Failing("Never.", 400))),
    )

    assert (narrowed[0], "Changed: rates.py\n" in narrowed[2], "check 1: passed" in narrowed[2]) == (
        0,
        True,
        True,
    )
    asked = next(each for each in world.model.requests if straying in each.user_texts[0])
    assert sorted(asked.tools) == ["edit", "write"]
    assert (idle[0], failed[:2], "The script says no" in failed[2]) == (3, (1, ""), True)


async def test_with_no_terminal_a_run_is_left_waiting_and_can_be_decided_and_picked_up(world):
    request = world.script(COUNT, call("bash", command="rm notes.txt"), "Counted.")
    code, output, errors = await smith(world, "ask", "-p", "Careful", request, name="lead")
    run_id, wait_id = named("run", errors), named("wait", errors)
    assert (code, output, "  | echo 1 >> executions.txt\n" in errors) == (5, "", True)

    listed, unnamed = await asyncio.gather(
        smith(world, "runs", "--status", "waiting", name="lead"), smith(world, "approve", run_id, name="lead")
    )
    assert re.search(rf"\n{run_id} .* careful +waiting +- +approval {wait_id}", listed[1])
    assert (unnamed[0], "Nothing was decided" in unnamed[2]) == (2, True)
    assert (await smith(world, "approve", wait_id, name="lead"))[1].startswith("Approved: ")

    following = await launch(world, "follow", run_id, "--on-wait=wait", "--format=stream-json", name="lead")
    second = named("wait", (await following.stderr.readuntil(b"threadsmith deny")).decode())
    assert (await smith(world, "deny", second, "--reason", "Keep it.", name="lead"))[0] == 0
    code, output, _ = await outcome(following)
    *events, result = map(json.loads, output.splitlines())
    assert (code, result["type"], result["verdict"]) == (4, "result", "unverified")
    assert [each["note"] for each in events if each["type"] == "wait_settled"] == ["", "Keep it."]


async def test_a_terminal_is_asked_even_when_the_request_came_on_standard_input(world, lead):
    request = world.script(
        call("question", text=f"Which {HOSTILE}?", options=["Red", "Green", "Blue"], multiple=True),
        call("bash", command=f"rm notes.txt # {HOSTILE}"),
        call("bash", command="date"),
        call("delegate", role="implement", task=world.script(call("bash", command="uname"), "Named.")),
        call("bash", command="ls"),
        call("bash", command="ls -l"),
        "All done.",
    )
    piped = ["/bin/sh", "-c", 'echo "$1" | "$0" ask -p careful', *INSTALLED]
    async with terminal(request, command=piped, env=variables(world, "lead")) as person:
        await person.answer("Numbers, or your own words", "3, 1")
        await person.sees(f"  | rm notes.txt # {SHOWN}")
        await person.answer("Approve?", "")
        await person.answer("Approve?", "N")
        await person.answer("Tell the agent why", "Keep it.")
        await person.sees("Approve?")
        run = await lead.wait({"id": named("run", person.screen)})
        await lead.decide(run)
        await person.sees("  | uname")
        await person.answer("Approve?", "y")
        await person.sees("implement-1: Run uname")
        await person.sees("commands that start with “ls”")
        await person.answer("Approve?", "always")
        await person.sees("All done.")
        assert (await person.exit_code(), "\x1b" in person.screen) == (0, False)

    settled = [
        (each["outcome"], each["note"]) for each in await lead.events(run) if each["type"] == "wait_settled"
    ]
    assert settled == [("answered", "Red; Blue"), ("denied", "Keep it."), *[("approved", "")] * 3]


async def test_a_token_that_may_not_approve_waits_for_one_that_may(world, lead):
    request = world.script(call("publish", path="notes.txt"), "Left it.")
    async with terminal("ask", request, env=variables(world, "ci")) as person:
        await person.answer("Approve?", "yes")
        await person.sees("This token isn't an approver.")
        await lead.decide(await lead.wait({"id": named("run", person.screen)}), "deny")
        await person.sees("Left it.")
        assert await person.exit_code() == 0


async def test_a_budget_is_asked_for_and_refusing_it_stops_the_run(world):
    request = world.script(READ, call("glob", pattern="*"), READ, "Never.")
    async with terminal("ask", "-p", "thrifty", request, env=variables(world, "lead")) as person:
        await person.answer("Go on?", "yes")
        await person.answer("Go on?", "no")
        await person.sees("Stopped by lead.")
        assert await person.exit_code() == 7


async def test_ctrl_c_stops_the_run_that_was_asked_for_but_not_one_that_is_only_followed(world, lead):
    async with terminal("ask", "-p", "careful", world.script(COUNT), env=variables(world, "lead")) as person:
        await person.sees("Approve?")
        run = {"id": named("run", person.screen)}
        watching = await launch(world, "follow", "--on-wait", "wait", name="lead")
        await watching.stderr.readuntil(b"Waiting.")
        watching.send_signal(signal.SIGINT)
        assert ((await outcome(watching))[0], (await lead.wait(run))["status"]) == (130, "waiting")

        person.type("\x03")
        assert (await person.exit_code(), (await lead.wait(run))["status"]) == (130, "cancelled")


async def test_a_message_that_comes_too_late_gets_the_next_runs_answer_and_cancel_stops_a_run(world, lead):
    held, stuck = Hold("First."), Hold()
    run = await lead.start(held, project="shop")
    await held.reached()
    steering = await launch(world, "ask", "--continue", run["session_id"], world.script("Second."))
    await steering.stderr.readuntil(b"Sent to")
    held.release()
    assert (await outcome(steering))[:2] == (0, "Second.\n")

    run = await lead.start(stuck, project="shop")
    await stuck.reached()
    assert (await smith(world, "cancel", run["id"]))[1].startswith(f"Stopped {run['id']}.")
    stuck.release()


async def test_what_cannot_be_done_gets_one_line_and_its_exit_code(world):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        cases = [
            (6, "Can't reach", {"THREADSMITH_URL": f"http://127.0.0.1:{deaf.getsockname()[1]}"}),
            (6, "doesn't answer as", {"THREADSMITH_URL": f"{world.service.url}/elsewhere"}),
            (2, "THREADSMITH_TOKEN was refused", {"THREADSMITH_TOKEN": "wrong"}),
            (2, "Set THREADSMITH_TOKEN", {"THREADSMITH_TOKEN": ""}),
            (2, "over 100,000 characters", {"given": b"x" * 100_001}),
        ]
        outcomes = await asyncio.gather(*(smith(world, "ask", "Go.", **how) for _, _, how in cases))

    for (code, cause, _), (exited, output, errors) in zip(cases, outcomes, strict=True):
        assert (exited, output, cause in errors, errors.count("\n")) == (code, "", True, 1)


@asynccontextmanager
async def losing_first_reply(world):
    """A proxy that passes the first request on, and answers it with 502."""
    seen = []

    async def relay(request):
        url, headers = world.service.url + request.path_qs, request.headers
        async with (
            ClientSession() as http,
            http.request(request.method, url, headers=headers, data=await request.read()) as reply,
        ):
            seen.append(request.method)
            passed = web.Response(
                body=await reply.read(), status=reply.status, content_type=reply.content_type
            )
            return passed if len(seen) > 1 else web.Response(status=502)

    application = web.Application()
    application.router.add_route("*", "/{path:.*}", relay)
    async with Server(application) as proxy:
        yield str(proxy.make_url("/")), seen


async def test_a_start_whose_reply_is_lost_starts_one_run(world):
    request = world.script("Once.")
    async with losing_first_reply(world) as (url, seen):
        assert (await smith(world, "ask", request, THREADSMITH_URL=url))[:2] == (0, "Once.\n")

    assert seen.count("POST") == 2
    assert world.query("select count(*) from sessions where title = ?", request) == [(1,)]


async def test_another_agent_runs_waits_queries_continues_verifies_and_cancels_but_cannot_approve(
    world, lead
):
    server = mcp.StdioServerParameters(command=INSTALLED[0], args=["mcp"], env=variables(world, "lead"))
    async with mcp.Client(server) as agent:

        async def use(tool, **arguments):
            result = await agent.call_tool(tool, arguments)
            assert not result.is_error, result.content
            return result.structured_content

        async def refusal(tool, **arguments):
            result = await agent.call_tool(tool, arguments)
            assert result.is_error
            return result.content[0].text

        offered = {tool.name: tool.input_schema["properties"] for tool in (await agent.list_tools()).tools}
        verbs = "run_task continue_task cancel_task verify_task wait_for_task get_task list_tasks get_diff"
        assert (list(offered), "mode" in offered["continue_task"]) == (verbs.split(), False)

        asking = call("question", text="Sure?")
        task = await use("run_task", prompt=world.script(asking, EDIT, "Lowered."), project="shop")
        assert task["next_step"] == "It asks a question. Answer it with continue_task."
        await use("continue_task", run_id=task["id"], prompt="Yes.", wait=0)
        done = await use("wait_for_task", run_id=task["id"])
        assert (done["answer"], done["checks"]["verdict"]) == ("Lowered.", "passed")
        assert await use("get_task", run_id=task["id"]) == done
        assert [each["id"] for each in (await use("list_tasks", limit=1))["items"]] == [task["id"]]
        assert "+FREE_FROM = 80" in (await use("get_diff", run_id=task["id"]))["result"]
        checks = [{"name": "old", "run": "grep 100 rates.py"}]
        assert (await use("verify_task", run_id=task["id"], checks=checks))["verdict"] == "failed"
        assert (await use("verify_task", project="shop", checks=checks))["verdict"] == "passed"

        stuck = await use(
            "run_task", prompt=world.script(COUNT, call("bash", command="ls")), project="careful"
        )
        assert "A person must decide" in stuck["next_step"]
        assert "can't decide this" in await refusal("continue_task", run_id=stuck["id"], prompt="approve")
        assert "is no id" in await refusal("cancel_task", run_id="../approvals")
        assert "takes no 'editables'" in await refusal("run_task", prompt="Go.", editables=[])
        waiting = asyncio.create_task(use("wait_for_task", run_id=stuck["id"]))
        await use("get_task", run_id=stuck["id"])
        await lead.decide(stuck)
        assert (await waiting)["waiting_for"][0]["preview"] == "ls"
        assert (await use("cancel_task", run_id=stuck["id"]))["status"] == "cancelled"


async def test_ask_follows_a_run_through_a_restart_and_shows_each_event_once(world, lead):
    held = Hold("Survived.")
    asking = await launch(world, "ask", "--format", "stream-json", world.script(READ, held))
    head = await asking.stdout.readuntil(b'"call_finished"')
    await held.reached()
    await world.service.stop()
    held.release()
    await world.start()

    code, rest, _ = await outcome(asking)
    *events, result = map(json.loads, (head.decode() + rest).splitlines())
    assert (code, result["answer"]) == (0, "Survived.")
    assert events == await lead.events(result, f"run_id={result['id']}")
