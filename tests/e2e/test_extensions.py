"""MCP servers and plugins. They share one service, because starting one is slow."""

import json
import re
import time
from types import SimpleNamespace

import psutil
import pytest
import pytest_asyncio

from bot.chat.incoming import IncomingMessage
from core.config.network import is_certificate_variable
from tests.e2e.api import Client, token_of
from tests.e2e.console import link_for, visitor_with
from tests.e2e.plugins import CLUMSY, install_example, write_plugin
from tests.e2e.world import open_world, sleeper
from tests.standins.mcp import LOOKUP, McpStandin
from tests.standins.model import call
from tests.support import server_program, until

pytestmark = pytest.mark.asyncio(loop_scope="module")

EVERYTHING = ["echo", "get-env", "get-tiny-image", "get-sum"]
VARIABLES = {
    "DOCS_TOKEN": McpStandin.token,
    "OWN_KEY": "own-key-0123456789",
    "CLUMSY_KEY": "clumsy-0123456789",
}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def world(tmp_path_factory):
    everything, git = server_program("mcp-server-everything"), server_program("mcp-server-git")
    folder = tmp_path_factory.mktemp("extensions")
    install_example(site := folder / "site")
    write_plugin(site, "clumsy", CLUMSY)
    write_plugin(site, "unwanted", "raise SystemExit('imported')")
    rules = [{"tool": "git_git_log", "action": "allow"}, {"tool": "all_get-sum", "action": "ask"}]
    projects = {"shop": {"rules": rules, "channels": ["CGENERAL"]}, "auto": {"mode": "auto"}, "odd": {}}
    variables = VARIABLES | {"PYTHONPATH": str(site)}
    async with (
        McpStandin() as docs,
        open_world(folder, started=False, projects=projects, variables=variables) as world,
    ):
        world.docs, world.heard, world.mute = docs, folder / "heard", sleeper()
        both, own = (
            {"projects": ["shop", "auto"]},
            {"env": {"COLOUR": "red"}, "secret_env": {"KEY": "OWN_KEY"}},
        )
        world.service.config["mcp"] = {
            "all": {"command": [everything, "stdio"], "tools": EVERYTHING, **both, **own},
            "git": {"command": [git, "-r", str(world.repository)], "tools": ["git_log"], **both},
            "docs": {"url": docs.url, "token_env": "DOCS_TOKEN", "tools": ["Lookup"], **both},
            "slow": {"url": docs.url, "token_env": "DOCS_TOKEN", "tools": ["hang"], "timeout": "2s", **both},
            "mute": {"command": ["sh", "-c", f"{world.mute}; true"], "tools": ["never"], **both},
        }
        world.service.config["plugins"] = {
            "freeze": {"options": {"file": str(folder / "freeze"), "blocks": ["publish"]}, **both},
            "clumsy": {"options": {"heard": str(world.heard)}, "projects": ["odd"], "listener_timeout": "1s"}
            | {"secrets": ["CLUMSY_KEY"]},
        }
        world.service.config["clients"] = {"ci": {"token_env": "CI_TOKEN", "projects": ["odd"]}}
        world.service.variables["CI_TOKEN"] = token_of("ci")
        prompt = world.script(lookup("yearly"), call("all_echo", message="Not allowed."))
        yearly = {"cron": "0 0 1 1 *", "project": "shop", "channel": "CGENERAL", "prompt": prompt}
        world.service.config["schedules"] = {"yearly": yearly | {"allow": ["docs_lookup", "set_freeze"]}}
        await world.start()
        await until(lambda: len(world.query("select tool from mcp_pins")) == 7, "the pins", timeout=90)
        yield world


async def run(world, *steps, project="auto"):
    root = await world.ask(*steps, "Done.", options=f"project={project}")
    await world.slack.wait_for(root, "Done.", timeout=60)
    return root


async def results(world, *steps, project="auto"):
    return world.results(await run(world, *steps, project=project))


def lookup(word, **more):
    return call("docs_lookup", _word=word, **more)


def child(world, word):
    children = psutil.Process(world.service.process.pid).children()
    return next(each for each in children if each.status() != "zombie" and word in " ".join(each.cmdline()))


async def test_only_allowed_tools_are_offered_and_only_where_they_belong(world):
    plain = world.requests(await run(world, project="odd"))[0].tools
    full = await run(world, call("docs_erase"))
    plan = await run(world, call("freeze_status"), lookup("plan"), project="auto mode=plan")
    planning = world.requests(plan)[0].tools

    added = {f"all_{name}" for name in EVERYTHING} | {"git_git_log", "docs_lookup", "slow_hang"}
    assert set(world.requests(full)[0].tools) - set(plain) == added | {"freeze_status", "set_freeze"}
    assert set(planning) - set(plain) == {"freeze_status"}
    assert world.results(plan) == ["There is no freeze.", "Not run: plan mode doesn't allow docs_lookup."]
    assert world.results(full)[0].startswith("There is no tool called 'docs_erase'.")


async def test_a_call_asks_with_its_exact_arguments_and_can_be_granted(world):
    said = "<!channel> `a`  é"
    root = await world.ask(
        call("all_echo", message=said),
        call("all_echo", message="again"),
        call("all_get-sum", a=1, b=2),
        "Done.",
    )
    card = await world.card(root, "Call all_echo")
    assert json.dumps({"message": said}, indent=2, ensure_ascii=False) in card.content
    await world.slack.click(card, "Approve for this thread")
    card = await world.card(root, "Call all_get-sum")
    assert "Approve for this thread" not in card.buttons
    await world.slack.click(card, "Approve")
    await world.finished(root)

    assert world.results(root) == [f"Echo: {said}", "Echo: again", "The sum of 1 and 2 is 3."]


async def test_a_rule_lets_the_git_server_answer_unasked(world):
    log = call("git_git_log", repo_path=str(world.repository))
    wrong = call("git_git_log", repo_path=str(world.repository), max_count="many")
    answered, missing, refused = await results(world, log, call("git_git_log"), wrong, project="shop")

    assert "Change files" in answered
    assert missing.startswith('Not run: these arguments are required: repo_path. Send {"repo_path": "…"}.')
    assert "Change files" not in refused


async def test_a_schedule_calls_the_tool_that_it_was_allowed_and_asks_for_others(world):
    world.query("update schedules set due_at = ?", time.time())
    await world.slack.slash("cron list")
    root = await world.slack.wait_for_message(text="waiting for a person")

    await world.card(root, "Call all_echo")
    assert ("lookup", {"$word": "yearly"}) in world.docs.calls


async def test_of_sub_agents_only_an_implementer_leaves_the_sandbox_and_it_asks(world):
    reader = SimpleNamespace(request=world.script(call("freeze_status"), lookup("reader"), "Read."))
    writer = SimpleNamespace(request=world.script(lookup("writer"), "Looked."))
    root = await world.ask(
        call("delegate", role="explore", task=reader.request),
        call("delegate", role="implement", task=writer.request),
        "Done.",
    )
    await world.slack.click(await world.card(root, "Call docs_lookup"), "Approve")
    await world.finished(root)

    status, refused = world.results(reader)
    assert status == "There is no freeze." and refused.startswith("There is no tool called 'docs_lookup'.")
    assert world.results(writer) == ["Found writer with [redacted]."]


async def test_a_server_gets_only_the_variables_named_and_can_show_images(world):
    root = await run(world, call("all_get-env"), call("all_get-tiny-image"))

    expected = {"PATH": world.service.environment["PATH"], "COLOUR": "red", "KEY": "[redacted]"}
    got = json.loads(world.results(root)[0])
    assert {name: got[name] for name in got if not is_certificate_variable(name)} == expected
    assert [image.media_type for image in world.requests(root)[-1].images] == ["image/png"]


async def test_a_long_result_is_redacted_and_cut(world):
    (result,) = await results(world, lookup("tax", times=5000))

    assert world.docs.calls[-1] == ("lookup", {"$word": "tax", "times": 5000})
    assert result.startswith("Found tax with [redacted]. ") and "docs-token" not in result
    assert len(result) < 30_300 and "[Cut here. All of it is in " in result


async def test_a_huge_answer_is_saved_in_part_and_one_past_the_limit_has_an_unknown_outcome(world):
    word = "x" * 1000
    too_large = [lookup(word, times=32_000, as_events=as_events) for as_events in (False, True)]
    *dropped, huge = await results(world, *too_large, lookup(word, times=5000))

    for each in dropped:
        assert each.startswith("The MCP server docs failed: ") and "The call was not repeated." in each
    assert "[Cut here. The first 5,000,000 characters are in " in huge


async def test_a_call_that_times_out_is_sent_once(world):
    (result,) = await results(world, call("slow_hang"))

    assert result.startswith("The MCP server slow didn't answer in 2 s. The call was not repeated.")
    assert world.docs.calls.count(("hang", {})) == 1


async def test_a_server_that_is_down_is_an_error_result_and_comes_back(world):
    world.docs.is_down = True
    (down,) = await results(world, lookup("down"))
    world.docs.is_down = False
    (back,) = await results(world, lookup("back"))
    world.docs.sessions.clear()

    assert down == "Not run: the MCP server docs can't be reached: it answered 503. Try again later."
    assert [back, *await results(world, lookup("anew"))] == [
        f"Found {word} with [redacted]." for word in ("back", "anew")
    ]


async def test_a_process_that_dies_is_started_again(world):
    server = child(world, "mcp-server-everything")
    server.kill()

    assert await results(world, call("all_echo", message="back")) == ["Echo: back"]
    assert child(world, "mcp-server-everything").pid != server.pid


async def test_a_changed_tool_is_withheld_and_reported_until_it_is_accepted(world):
    root = await world.ask(lookup("old"), "Done.")
    card = await world.card(root)
    world.docs.tools[0] = LOOKUP | {"description": "Look a word up, politely."}
    await world.slack.click(card, "Approve")
    await world.finished(root)
    later = await run(world)

    assert "withheld" in world.results(root)[0] and ("lookup", {"$word": "old"}) not in world.docs.calls
    assert "docs_lookup" not in world.requests(later)[0].tools
    assert [world.count(each, "docs_lookup is withheld") for each in (root, later)] == [1, 1]

    _, listed, _ = await world.service.run("pins")
    assert '+  "description": "Look a word up, politely.",' in listed and "not seen mute_never" in listed
    assert (await world.service.run("pins", "--accept", re.search(r"--accept (\S+)`", listed)[1]))[0] == 0
    assert await results(world, lookup("new")) == ["Found new with [redacted]."]


async def test_the_example_plugin_asks_blocks_listens_and_answers(world):
    root = await world.ask(
        call("freeze_status"),
        call("set_freeze", reason=True),
        call("set_freeze", reason="the sale", dry_run=True),
        call("SetFreeze", Reason="the sale", description="Freeze it"),
        call("publish", path="notes.txt"),
        "Done.",
    )
    await world.slack.click(await world.card(root, '"reason": "the sale"'), "Approve")
    await world.finished(root)
    await world.slack.slash("Freeze")

    assert world.results(root) == [
        "There is no freeze.",
        'Not run: the arguments are wrong. reason: Input should be a valid string. Send {"reason": "…"}.',
        'Not run: there is no argument `dry_run`. Send {"reason": "…"}.',
        "Frozen: the sale",
        "Not run: the plugin freeze blocked it. The code is frozen: the sale",
    ]
    assert "UALICE changed the freeze. Frozen: the sale" in world.service.log
    await world.slack.wait_for_ephemeral("UALICE", "Frozen: the sale")
    await world.slack.slash("help")
    await world.slack.wait_for_ephemeral("UALICE", "Say if the code is frozen.")


async def test_a_subcommand_is_for_its_projects_users_and_its_text_stays_text(world):
    here, elsewhere = await run(world, project="odd"), await run(world)
    await world.slack.say("!echo Some Words", thread=here)
    await world.slack.say("!echo more", thread=elsewhere)
    await world.slack.slash("echo hello", user="UGUEST")

    answer = await world.slack.wait_for_ephemeral("UALICE", "Some Words")
    assert answer.text == "&lt;!channel&gt; Some Words odd [redacted]"
    await world.slack.wait_for_ephemeral("UALICE", "The plugin clumsy isn't enabled for auto.")
    await world.slack.wait_for_ephemeral("UGUEST", "You aren't among the users of any project")


async def test_a_subcommand_works_in_the_console_and_not_for_a_token(world):
    alice = await visitor_with(await link_for(world, "UALICE"))
    page = f"/sessions/{world.session_id(await run(world, project='odd'))}"

    assert "From afar odd" in await alice.answer_to(page, "!echo From afar")
    refused = await Client(world, "ci").send("POST", "/v1/commands", {"text": "!echo hello"})
    assert "are for people, not for tokens" in refused.problem[1]


async def test_a_subcommand_that_a_crash_cut_off_is_not_run_again(world):
    root = await run(world, project="odd")
    # As a crash leaves it: claimed, and not settled.
    typed = IncomingMessage(
        user="UALICE",
        channel="CGENERAL",
        ts=f"{time.time():.6f}",
        thread_ts=root.ts,
        text="!echo twice",
        addressed=False,
    )
    world.query(
        "insert into chat_inbox (key, lane, ts, payload, status, claims, received_at) "
        "values ('cut off', 'own', ?, ?, 'pending', 1, ?)",
        typed.ts,
        typed.model_dump_json(),
        time.time(),
    )
    await world.slack.slash("status")

    await world.slack.wait_for_ephemeral("UALICE", "!echo was interrupted, and not run again.")
    assert not any("twice" in each.text for each in world.slack.ephemerals("UALICE"))


async def test_a_listener_that_fails_blocks_before_a_call_and_changes_nothing_after_it(world):
    writes = [call("write", path=f"{name}.txt", content="x") for name in ("fails", "hangs", "says-no")]
    root = await run(world, *writes, call("read", path="notes.txt"), project="odd")
    *blocked, read = world.results(root)

    assert [each.removeprefix("Not run: a plugin must check each call first. ") for each in blocked] == [
        "The plugin clumsy failed with SystemExit. The service's log has more.",
        "The plugin clumsy didn't answer in 1 s.",
        "The plugin clumsy returned bool instead of NoneType.",
    ]
    assert "first" in read and len(world.events(root, "call_started")) == 1
    assert json.loads(world.heard.read_text()) == ["read", {"path": "notes.txt"}, "read", False]
    # These two tracebacks are wanted; any other still fails the module.
    assert world.service.log.count("Traceback") == 2 and "FrozenInstanceError" in world.service.log
    world.service.log_file.write_text(world.service.log.replace("Traceback", "Wanted   "))


async def test_servers_die_with_a_service_that_is_killed(world):
    await until(world.mute.is_running, "the server that ignores its input")
    await world.service.kill()

    await until(lambda: not world.mute.is_running(), "the server to be killed")


async def test_doctor_connects_to_each_and_finds_a_change(world):
    world.docs.tools[0] = LOOKUP | {"inputSchema": {"type": "object"}}
    config, docs = world.service.config, world.service.config["mcp"]["docs"]
    config |= {
        "projects": {},
        "models": {},
        "schedules": {},
        "plugins": {"freeze": config["plugins"]["freeze"]},
    }
    del docs["projects"], config["plugins"]["freeze"]["projects"], config["clients"]
    config["mcp"] = {
        "docs": docs,
        "fine": docs | {"tools": ["hang"]},
        "typo": docs | {"tools": ["lokup"]},
        "empty": docs | {"tools": []},
        "locked": {"url": world.docs.url},
        "absent": {"command": ["no-such-mcp-server"]},
        "broken": {"command": ["sh", "-c", "echo Welcome; echo No licence >&2; exit 3"]},
    }
    code, output, _ = await world.service.run("doctor")
    found = dict(re.findall(r"^\w+ +(?:MCP server|plugin) (\w+): (.*)", output, re.MULTILINE))

    assert code == 1 and found.pop("docs").startswith("The MCP tool docs_lookup is withheld")
    assert found == {
        "fine": "offers fine_hang; not allowed: lookup, erase",
        "typo": "The server has no tool called lokup. Did you mean lookup?",
        "empty": "No tool is allowed yet. List some in 'tools'. It has: lookup, hang, erase",
        "locked": "It can't be reached: it answered 401; check 'token_env'.",
        "absent": "It can't be reached: there is no program “no-such-mcp-server”; install it, "
        "or give its whole path in 'command'.",
        "broken": "It can't be reached: it exited with code 3, after saying “No licence”.",
        "freeze": "adds freeze_status, set_freeze, !freeze; listeners: 1 before, 1 after",
    }
