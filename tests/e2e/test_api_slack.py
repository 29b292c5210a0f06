"""The REST API beside Slack: shared threads, who may see what, and fuzzing."""

import asyncio
import os
import re
import sys
from pathlib import Path

import aiohttp
import pytest
import pytest_asyncio

from tests.e2e.api import Client, token_of, with_clients
from tests.e2e.world import COUNT, open_world
from tests.standins.model import Hold, call, calls
from tests.support import until

pytestmark = pytest.mark.asyncio(loop_scope="module")

NEVER = "0 0 29 2 *"
PROJECTS = {
    "shop": {"mode": "edit", "channels": ["CGENERAL", "GSECRET"], "checks": [{"name": "ok", "run": "true"}]},
    "other": {"channels": ["COTHER"]},
    "fuzzed": {"mode": "ask", "concurrent_runs": 1},
}
FUZZ_EXAMPLES = os.environ.get("THREADSMITH_FUZZ_EXAMPLES")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def world(tmp_path_factory):
    clients = with_clients(
        ci={"projects": ["shop"], "approver": True},
        peer={"projects": ["shop"], "approver": True},
        stranger={"projects": ["other"], "approver": True},
        fuzzer={"projects": ["fuzzed"], "approver": True},
    )
    folder = tmp_path_factory.mktemp("api-slack")
    async with open_world(folder, projects=PROJECTS, started=False, **clients) as world:
        world.slack.add_channel("GSECRET", "secret", private=True, members=["UALICE"])
        world.slack.add_channel("COTHER", "other")
        world.slack.add_channel("CCLOSED", "closed", bot_is_member=False)
        await world.start()
        yield world


@pytest.fixture
def ci(world):
    return Client(world, "ci")


async def latest_run(client, session_id):
    return await client.wait({"id": (await client.get(f"/v1/sessions/{session_id}"))["latest_run_id"]})


async def test_a_decision_over_http_updates_the_slack_card(world, ci):
    root = await world.ask(COUNT, call("bash", command="rm notes.txt"), "Done what I could.")
    card = await world.card(root)
    run = await latest_run(ci, world.session_id(root))

    await ci.decide(run)
    await until(lambda: "Approved by ci" in card.content and not card.buttons, "the card to be settled")
    second = await world.card(root, "rm notes.txt")
    await ci.decide(await ci.wait(run), "deny", reason="Keep it, <!here>.")
    await world.finished(root)
    await world.settle()
    assert ("Denied by ci: Keep it" in second.content, second.buttons, second.pings) == (True, [], set())
    assert world.executions(root) == 1


async def test_a_channel_mirrors_a_run_and_people_approve_and_reply_there(world, ci):
    request = world.script(COUNT, "Counted.")
    hostile = f"<!channel> <@UBOB> @here *bold* {request}"
    run = await ci.post("/v1/runs", prompt=f"{hostile} {'long ' * 1000}", channel="#General")
    root = await world.slack.wait_for_message("CGENERAL", request)

    relayed = await world.slack.wait_for(root, "ci wrote, outside Slack")
    assert (hostile in relayed.content, relayed.pings, root.pings) == (True, set(), set())
    await world.slack.click(await world.card(root), "Approve")
    result = await world.slack.wait_for(root, "Counted.")
    assert "client:" not in result.content
    assert (await ci.wait(run))["answer"] == "Counted."
    assert world.slack.replies(root)[0].files[0].data.decode().count("long") == 1000

    await world.finished(await world.reply(root, "Heard you."))
    assert (await latest_run(ci, run["session_id"]))["answer"] == "Heard you."
    assert world.count(root, "outside Slack") == 1
    for channel in ("COTHER", "CCLOSED", "#nowhere"):
        assert (await ci.refusal("/v1/runs", prompt="Go.", channel=channel))[0] == 400


async def test_a_slack_message_and_an_api_message_reach_one_new_session_together(world, ci):
    """There is one checkout, and both are handled in order."""
    # However many of the messages the first model call has seen, it is held until all three are in.
    steps = held, _ = Hold(call("write", path="new.txt", content="1")), "Both."
    root = await world.ask(*steps)
    bound = "select session_id from chat_threads join runs using (session_id) where ts = ?"
    [(session_id,)] = await until(lambda: world.query(bound, root.ts))
    by_api, by_slack = world.script(*steps), world.script(*steps)

    run, _ = await asyncio.gather(
        ci.post("/v1/runs", prompt=by_api, session_id=session_id), world.slack.say(by_slack, thread=root)
    )
    await until(lambda: len(world.events(root, "message")) == 3)
    held.release()
    await world.finished(root)

    logged = [each["text"] for each in world.events(root, "message")]
    heard = re.findall(r"task #\d+;", " ".join(world.requests(root)[-1].user_texts))
    assert heard == logged
    assert (logged[0], set(logged[1:])) == (root.request, {by_api, by_slack})
    ended = await ci.wait(run)
    assert (ended["answer"], ended["changed_files"]) == ("Both.", ["new.txt"])
    assert (await ci.get(f"/v1/runs?session_id={session_id}"))["items"] == [ended]
    assert list(world.checkout(root).parent.glob("checkout*")) == [world.checkout(root)]


async def test_a_scheduled_session_is_as_private_as_its_channel(world, ci):
    seen = {}
    for channel in ("CGENERAL", "GSECRET", None):
        made = await ci.post("/v1/schedules", cron=NEVER, prompt=world.script("News."), channel=channel)
        run = await ci.wait(await ci.post(f"/v1/schedules/{made['id']}/run"))
        seen[channel] = (await Client(world, "peer").send("GET", f"/v1/runs/{run['id']}")).status
        if channel:
            await world.slack.wait_for_message(channel, made["prompt"])

    assert seen == {"CGENERAL": 200, "GSECRET": 404, None: 200}


async def test_a_channel_that_is_made_private_hides_its_earlier_sessions(world, ci):
    world.slack.add_channel("CFICKLE", "fickle")
    await world.finished(
        root := await world.ask("Said in the open.", options="project=shop", channel="CFICKLE")
    )
    path = f"/v1/sessions/{world.session_id(root)}"
    await ci.get(path)

    world.slack.channels["CFICKLE"].kind = "group"
    await world.slack.drop_sockets()

    await until(
        lambda: world.query("select private from sessions where id = ?", world.session_id(root))[0][0]
    )
    assert (await ci.send("GET", path)).status == 404
    await world.slack.wait_for_socket()


async def test_the_stream_keeps_a_personal_note_private(world, ci):
    saving = call("memory", action="save", scope="personal", text="Prefers zebras")
    await world.finished(saved := await world.ask(saving, "Noted."))
    musing = calls(call("read", path="notes.txt"), text="So, zebras.")
    await world.finished(used := await world.ask(call("memory", action="search"), musing, "Done."))

    for root in (saved, used):
        assert "zebras" in str(world.events(root, "model_replied"))
        assert "zebras" not in str(await ci.events({"session_id": world.session_id(root)}))


async def test_an_open_stream_ends_when_its_session_goes_out_of_sight(world, ci):
    run, token = await ci.run("Done."), {"Authorization": f"Bearer {token_of('peer')}"}
    url = f"{world.service.url}/v1/sessions/{run['session_id']}/events"
    async with aiohttp.ClientSession() as http, http.get(url, headers=token) as stream:
        await stream.content.readuntil(b"event: run_ended")
        world.query("update sessions set private = ? where id = ?", True, run["session_id"])
        await ci.run("For few eyes.", session_id=run["session_id"])

        assert b"few eyes" not in await asyncio.wait_for(stream.content.read(), 30)


async def test_a_late_message_keeps_its_runs_limits_behind_a_queued_direct_call(world, ci):
    held = Hold("First.")
    run = await ci.start(held, editable=[], channel="CGENERAL")
    await held.reached()
    root = await world.slack.wait_for_message("CGENERAL", run["title"])
    await world.slack.say("!check", thread=root)
    await until(lambda: world.events(root, "order_placed"))
    await ci.start(call("write", path="new.txt", content="x"), "Second.", session_id=run["session_id"])
    held.release()

    order = await ci.wait({"id": (await ci.wait(run))["next_run_id"]})
    late = await ci.wait({"id": order["next_run_id"]})
    assert (late["answer"], late["changed_files"]) == ("Second.", [])


async def furnish(world, channel):
    """One of everything that a route can name, in a session that Alice started in this channel."""
    slack, output = world.slack, call("bash", command="echo 1 | tee $OUTPUT_DIR/out.txt new.txt")
    root = await world.ask(call("question", text="Sure?", options=["Yes"]), output, "Made.", channel=channel)
    await slack.click(await slack.wait_for(root, button="Yes"), "Yes")
    await slack.click(await world.card(root), "Approve")
    await world.finished(root)
    await world.reply(root, COUNT)
    await world.card(root, "executions.txt")
    await world.cron(f'add "{NEVER}" Look.', channel=channel)
    await world.settle()

    def ids(table):
        query = f"select id from {table} where session_id = ? order by created_at"
        return [each for (each,) in world.query(query, world.session_id(root))]

    return {
        "sessions": world.session_id(root),
        "runs": ids("runs")[0],
        "questions": ids("waits")[0],
        "approvals": ids("waits")[-1],
        "artifacts": ids("artifacts")[0],
        "schedules": world.query("select max(id) from schedules")[0][0],
        "log_id": world.events(root, "checks_finished")[0]["report"]["checks"][0]["log_id"],
    }


def requests_for(document, things):
    """Every operation, aimed at these things. One that takes a body must be given one here."""
    bodies = {
        "start_run": {"prompt": "Go.", "session_id": things["sessions"]},
        "publish": {"path": "notes.txt", "session_id": things["sessions"]},
        "create_session": {"project": "shop"},
        "create_schedule": {"project": "shop", "prompt": "Go.", "cron": NEVER},
        "preview_schedule": {"cron": NEVER},
        "edit_schedule": {"prompt": "Mine."},
        "verify_session": {},
        "forget_session": {"confirm": True},
        "forget_person": {"person": "UALICE", "confirm": True},
        "decide": {"decision": "approve"},
        "answer": {"text": "Yes"},
        "accept_changed_tests": {"id": "any"},
        "run_command": {"text": "!undo", "session_id": things["sessions"]},
        "press_button": {"action": "approve", "value": things["approvals"]},
    }
    for template, operations in document["paths"].items():
        for method, operation in operations.items():
            if operation.get("security") != []:
                path = template.format(id=things.get(template.split("/")[2]), log_id=things["log_id"])
                query = "?follow=false" if path.endswith("/events") else ""
                body = bodies[operation["operationId"]] if "requestBody" in operation else None
                yield operation["operationId"], method, path + query, body


def is_overview(name, path):
    return name.startswith("list_") and path.count("/") == 2


async def test_every_route_keeps_out_strangers_other_projects_and_non_members(world, ci):
    nobody = Client(world, None)
    document = await nobody.get("/openapi.json")
    public, private = await furnish(world, "CGENERAL"), await furnish(world, "GSECRET")
    state = "select id, last_seq from sessions where id in (?, ?)", public["sessions"], private["sessions"]
    before = world.query(*state), world.query("select id, paused from schedules")

    open_paths = [path for path, own in document["paths"].items() if own.get("get", {}).get("security") == []]
    assert open_paths == ["/healthz", "/readyz"]
    for name, method, path, body in requests_for(document, public):
        for client in (nobody, Client(world, "unknown")):
            assert (await client.send(method, path, body)).problem[0] == 401, name
        # The same requests find something when the token may see it.
        if path.endswith("/acceptance"):
            assert "nothing to accept" in (await ci.send(method, path, body)).problem[1], name
        elif method == "get":
            answer = await ci.send(method, path)
            assert answer.status == 200, name
            assert not is_overview(name, path) or public[path.split("/")[2]] in ids_in(answer), name

    for client, things in ((Client(world, "stranger"), public), (ci, private)):
        for name, method, path, body in requests_for(document, things):
            if name == "preview_schedule":
                continue
            if is_overview(name, path):
                assert things[path.split("/")[2]] not in ids_in(await client.send(method, path)), name
            elif name == "count_pull_requests":
                assert (await client.get(path))["projects"] == {}
            elif name == "forget_person":
                assert (await client.send(method, path, body)).problem[0] == 403, name
            elif not name.startswith("create_"):
                status, detail = (await client.send(method, path, body)).problem
                assert status == 404 and "nothing to accept" not in detail, name
            elif client.name == "stranger":
                assert (await client.send(method, path, body)).problem[0] == 403, name

    assert (world.query(*state), world.query("select id, paused from schedules")) == before
    for method, path, status in (("GET", "/v1/nothing", 404), ("PUT", "/v1/runs", 405)):
        assert [(await each.send(method, path)).problem[0] for each in (nobody, ci)] == [401, status]


def ids_in(answer):
    return [item["id"] for item in answer.json["items"]]


@pytest.mark.timeout(1200 if FUZZ_EXAMPLES else 180)
async def test_schemathesis_finds_no_server_error(world, tmp_path):
    """Set THREADSMITH_FUZZ_EXAMPLES for a longer search, with every phase."""
    # It takes the project's one slot where the token can't see it, so nothing that is made up here ever runs.
    held = Hold()
    await world.ask(held, options="project=fuzzed", channel="GSECRET")
    await held.reached()
    checks = "not_a_server_error,response_schema_conformance,content_type_conformance"
    size = ["-n", FUZZ_EXAMPLES] if FUZZ_EXAMPLES else ["-n", "4", "--phases", "fuzzing"]
    # A stream and a wait would stay open, so these two parameters are fixed.
    (tmp_path / "schemathesis.toml").write_text('[parameters]\n"query.follow" = false\n"query.wait" = 0\n')
    process = await asyncio.create_subprocess_exec(
        *(Path(sys.executable).with_name("schemathesis"), "run", f"{world.service.url}/openapi.json", *size),
        *("-H", f"Authorization: Bearer {token_of('fuzzer')}", "--checks", checks, "--seed", "7"),
        *(
            "--suppress-health-check",
            "all",
            "--warnings",
            "off",
            "--generation-database",
            "none",
            "--no-color",
        ),
        cwd=tmp_path,
        stdout=asyncio.subprocess.PIPE,
    )
    report = (await process.communicate())[0].decode()
    print(report)

    assert process.returncode == 0
    assert int(re.search(r"(\d+) generated", report)[1]) > 50
