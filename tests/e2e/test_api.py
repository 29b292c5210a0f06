"""The REST API, on a service that has no Slack."""

import asyncio
import subprocess
import sys
import time

import pytest
import pytest_asyncio

from tests.e2e.api import Client, token_of, with_clients
from tests.e2e.world import COUNT, open_world
from tests.standins.model import Hold, call, calls, say
from tests.support import until

pytestmark = pytest.mark.asyncio(loop_scope="module")

EDIT = call("edit", path="rates.py", old="100", new="80")
RATE = {"name": "rate", "run": "grep FREE_FROM rates.py"}
NEVER = "0 0 29 2 *"
PROJECTS = {
    "shop": {"checks": [RATE], "rework_rounds": 1, "rules": [{"prefix": "terraform", "action": "deny"}]},
    "careful": {"mode": "edit", "checks": [RATE]},
    "strict": {"self_approval": False, "rules": [{"prefix": "echo", "action": "ask", "approvals": 2}]},
    "thrifty": {"budget": {"steps": 1}},
}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def world(tmp_path_factory):
    approver = {"projects": list(PROJECTS), "approver": True}
    clients = with_clients(
        ci={"projects": ["shop"]},
        plain={"projects": list(PROJECTS)},
        lead=approver,
        second=approver,
        third=approver,
        hasty={"projects": ["shop"], "requests_per_minute": 2},
    )
    async with open_world(
        tmp_path_factory.mktemp("api"),
        transport=None,
        projects=PROJECTS,
        schedules={"audit": {"cron": NEVER, "project": "shop", "prompt": "Audit."}},
        server={"public_url": "https://smith.example.com"},
        **clients,
    ) as world:
        yield world


@pytest.fixture
def ci(world):
    return Client(world, "ci")


@pytest.fixture
def lead(world):
    return Client(world, "lead")


def checkout(world, run):
    return world.service.data / "sessions" / run["session_id"] / "checkout"


async def results(client, run):
    return [each["text"] for each in await client.events(run) if each["type"] == "call_finished"]


async def verdicts(client, run):
    return {
        each["name"]: each["verdict"] for each in (await client.get(f"/v1/runs/{run['id']}/checks"))["checks"]
    }


async def test_a_run_gives_its_answer_verdict_diff_and_report_and_can_be_continued(ci):
    first = await ci.run(EDIT, "Lowered.")
    second = await ci.run(
        call("bash", command="echo more >> notes.txt"), "Noted.", session_id=first["session_id"]
    )

    outcome = {key: first[key] for key in ("status", "answer", "verdict", "changed_files")}
    assert outcome == {
        "status": "done",
        "answer": "Lowered.",
        "verdict": "passed",
        "changed_files": ["rates.py"],
    }
    usage = (await ci.wait(first))["usage"]
    assert (usage["steps"], usage["input_tokens"], usage["output_tokens"]) == (2, 200, 40)
    assert (usage["usd"], usage["unpriced_calls"]) == (None, 2)
    paths = [f"runs/{first['id']}", f"runs/{second['id']}", f"sessions/{first['session_id']}"]
    diffs = [await ci.get(f"/v1/{path}/diff") for path in paths]
    assert [("+FREE_FROM = 80" in each, "+more" in each) for each in diffs] == [
        (True, False),
        (False, True),
        (True, True),
    ]
    [check] = (await ci.get(f"/v1/runs/{first['id']}/checks"))["checks"]
    assert "FREE_FROM = 80" in await ci.get(f"/v1/runs/{first['id']}/checks/{check['log_id']}")

    listed = f"/v1/runs?session_id={first['session_id']}&limit=1"
    newer = await ci.get(listed)
    older = await ci.get(f"{listed}&after={newer['next']}")
    assert (newer["items"], older) == ([second], {"items": [first], "next": None})


async def test_the_stream_resumes_without_gaps_and_holds_nothing_of_the_providers(ci):
    held = Hold(say("Line\u2028two.", reasoning="private musings"))
    run = await ci.start(call("read", path="notes.txt"), held)
    head = await ci.events(run, "", until="call_finished")
    resuming = asyncio.create_task(
        ci.events(run, f"run_id={run['id']}", headers={"Last-Event-ID": str(head[-1]["id"])})
    )
    await held.reached()
    held.release()

    whole = head + await resuming
    assert whole == await ci.events(run)
    types = "message run_opened run_admitted reply call_started call_finished reply run_ended"
    assert [each["type"] for each in whole] == types.split()
    assert set(whole[-2]) == {"id", "session_id", "run_id", "at", "type", "text", "calls"}
    assert "musings" not in str(whole)
    assert whole[-1]["answer"] == "Line\u2028two."


async def test_a_run_can_be_steered_and_cancelled(ci):
    held, stuck = Hold(call("read", path="notes.txt")), Hold()
    run = await ci.start(held)
    await held.reached()
    steered = await ci.start(stuck, session_id=run["session_id"])
    held.release()
    await stuck.reached()

    assert steered["id"] == run["id"]
    assert (await ci.get(f"/v1/runs/{run['id']}?wait=0.05"))["status"] == "running"
    assert (await ci.refusal(f"/v1/sessions/{run['session_id']}/checks"))[0] == 409
    assert (await ci.refusal("/v1/runs", prompt="More.", session_id=run["session_id"], editable=["*"]))[
        0
    ] == 409
    await ci.post(f"/v1/runs/{run['id']}/cancel")
    ended = await ci.wait(run)
    assert (ended["status"], ended["answer"]) == ("cancelled", "Stopped by ci.")
    assert await ci.refusal(f"/v1/runs/{run['id']}/cancel") == (409, "That run has already ended.")


async def test_only_approvers_decide_and_quorum_and_self_approval_hold(world, lead):
    run = await lead.run(COUNT, "Counted.", project="strict")
    [wait] = run["waiting_for"]
    path = f"/v1/approvals/{wait['id']}"

    assert (run["status"], wait["preview"], wait["approvals_needed"]) == (
        "waiting",
        "echo 1 >> executions.txt",
        2,
    )
    assert (await lead.get("/v1/approvals?status=pending&project=strict"))["items"] == [wait]
    for name, decision in (("plain", "approve"), ("plain", "deny"), ("lead", "approve")):
        assert (await Client(world, name).refusal(path, decision=decision))[0] == 403
    assert (await lead.refusal("/v1/runs", prompt="yes", session_id=run["session_id"]))[0] == 409
    assert (await Client(world, "second").decide(run))["status"] == "pending"
    assert (await Client(world, "second").refusal(path, decision="approve"))[0] == 409
    settled = await Client(world, "third").decide(run, "Approve")
    assert (settled["status"], settled["approved_by"]) == ("approved", ["client:second", "client:third"])
    assert (await lead.refusal(path, decision="deny"))[0] == 409
    assert (await lead.wait(run))["answer"] == "Counted."
    assert (checkout(world, run) / "executions.txt").read_text() == "1\n"


async def test_questions_take_options_or_words_and_a_budget_can_be_extended(ci, lead):
    asking = call("question", text="Which?", options=["Bob's", "Mine"])
    run = await ci.run(asking, asking, "Fine.")
    [wait] = (await ci.get(f"/v1/questions?session_id={run['session_id']}"))["items"]

    for wrong in (["Neither"], ["Bob's", "Mine"]):
        assert (await ci.refusal(f"/v1/questions/{wait['id']}", options=wrong))[0] == 400
    await ci.post(f"/v1/questions/{wait['id']}", options=["bob’s"])
    await ci.post(f"/v1/questions/{(await ci.wait(run))['waiting_for'][0]['id']}", text="Both.")
    await ci.wait(run)
    assert await results(ci, run) == ["ci answered: Bob's", "ci answered: Both."]

    run = await lead.run(call("read", path="notes.txt"), "Read.", project="thrifty")
    assert run["waiting_for"][0]["kind"] == "budget"
    await lead.decide(run)
    assert (await lead.wait(run))["answer"] == "Read."


async def test_files_that_are_not_editable_hold_against_tools_and_commands(world, ci):
    shell = "echo 1 >> rates.py; rm notes.txt; echo hid >> .gitignore; mkdir d; touch hid d/$'\\xff'"
    run = await ci.run(
        call("write", path="new.txt", content="x"),
        call("bash", command=shell),
        call("glob", pattern="*"),
        "Tried.",
        editable=["./rates.py"],
        tools=["Write", "bash"],
    )

    assert (run["changed_files"], run["verdict"]) == (["rates.py"], "passed")
    assert {path.name for path in checkout(world, run).glob("[!.]*")} == {
        "AGENTS.md",
        "notes.txt",
        "rates.py",
    }
    refused, _, unknown = await results(ci, run)
    assert refused == "Not run: this run may change only files matching /rates.py."
    assert unknown == "There is no tool called 'glob'. Use one of: write, bash."
    assert any("I put back .gitignore" in text for text in world.model.requests[-1].user_texts)

    free = await ci.run(call("write", path="new.txt", content="x"), "Made.", session_id=run["session_id"])
    assert free["changed_files"] == ["new.txt"]


@pytest.mark.parametrize(
    ("command", "stray"),
    [
        ("touch stray.yml", "stray.yml"),
        ("rm notes.txt", "notes.txt"),
        ("cp notes.txt AGENTS.md", "AGENTS.md"),
    ],
)
async def test_a_commit_gets_no_other_file_into_a_push(world, ci, command, stray):
    commit = call("bash", command=f"{command}; git add --all; git commit -m Both")
    run = await ci.run(
        EDIT, commit, call("pull_request", title="T", body=""), "Tried.", editable=["rates.py"]
    )

    assert (run["status"], run["changed_files"]) == ("done", ["rates.py"])
    assert f"its commits change `{stray}`" in world.model.requests[-1].tool_results[-1]


async def test_a_background_process_gets_no_other_file_into_a_push(ci):
    writer = call("bash", command="echo 1 >> notes.txt; sleep 60", background=True)
    run = await ci.run(EDIT, writer, call("pull_request", title="Lower", body=""), editable=["rates.py"])

    preview = run["waiting_for"][0]["preview"]
    assert ("rates.py" in preview, "notes.txt" in preview, run["changed_files"]) == (
        True,
        False,
        ["rates.py"],
    )
    await ci.post(f"/v1/runs/{run['id']}/cancel")


async def test_stopping_a_waiting_run_puts_back_what_its_background_process_wrote(world, ci):
    shell = "until [ -e go.tmp ]; do sleep 0.05; done; echo 1 > stray.txt; sleep 60"
    asking = call("question", text="Go on?", options=["Yes", "No"])
    run = await ci.run(EDIT, call("bash", command=shell, background=True), asking, editable=["rates.py"])
    assert run["status"] == "waiting"
    (checkout(world, run) / "go.tmp").touch()
    await until((stray := checkout(world, run) / "stray.txt").exists)
    await ci.post(f"/v1/runs/{run['id']}/cancel")

    ended = await ci.wait(run)
    assert (ended["status"], ended["changed_files"], stray.exists()) == ("cancelled", ["rates.py"], False)


async def test_a_sub_agents_approval_shows_on_its_parents_run_and_the_limits_bind_it_too(world, lead):
    delegating = call("delegate", role="implement", task=world.script(COUNT, "Counted."))
    run = await lead.run(delegating, "Delegated.", project="careful", editable=["rates.py"])
    [wait] = run["waiting_for"]

    assert (await lead.get(f"/v1/sessions/{wait['session_id']}"))["parent_id"] == run["session_id"]
    assert (await lead.get(f"/v1/approvals?session_id={run['session_id']}"))["items"] == [wait]
    await lead.decide(run)
    assert (await lead.wait(run))["changed_files"] == []
    assert "this run may change only files matching rates.py" in (await results(lead, run))[0]
    assert "You may change only files matching rates.py." in world.model.requests[-2].user_texts[-1]


async def test_a_personal_note_is_not_in_the_event_stream(ci, lead):
    saving = calls(call("Memory", action="Save", Scope="Personal", note="Likes tea."), text="So, tea.")
    stream = str(await lead.events(await ci.run(saving, "Noted.")))

    assert ("tea." in stream, "(withheld)" in stream, "Noted." in stream) == (False, True, True)


async def test_a_message_that_comes_too_late_keeps_the_limits_of_the_run_that_it_was_for(ci):
    held = Hold("First.")
    run = await ci.start(held, editable=[])
    await held.reached()
    await ci.start(EDIT, "Second.", session_id=run["session_id"])
    held.release()

    late = await ci.wait({"id": (await ci.wait(run))["next_run_id"]})
    assert (late["answer"], late["changed_files"]) == ("Second.", [])


async def test_added_checks_and_must_change_send_the_agent_back_and_only_lower_a_verdict(ci, lead):
    eighty = {"name": "eighty", "run": "grep 80 rates.py"}
    reworked = await ci.run("Nothing to do.", EDIT, "Lowered.", checks=[eighty])
    assert await verdicts(ci, reworked) == {"rate": "passed", "added: eighty": "passed"}

    idle = await ci.run("No.", "Still no.", must_change=True)
    assert (idle["status"], idle["verdict"], idle["answer"]) == ("done", "failed", "Still no.")

    unchecked = await lead.post("/v1/sessions", project="strict")
    run = await lead.post(f"/v1/sessions/{unchecked['id']}/checks", checks=[{"name": "easy", "run": "true"}])
    assert ((await lead.wait(run))["verdict"], await verdicts(lead, run)) == (
        "unverified",
        {"added: easy": "passed"},
    )


async def test_an_added_check_cannot_touch_what_another_check_sees(ci):
    broken = await ci.run(call("bash", command="echo > rates.py"), "Emptied.", "Still.")
    props = {"name": "rate", "run": "echo FREE_FROM > rates.py"}
    run = await ci.post(
        f"/v1/sessions/{broken['session_id']}/checks", checks=[props, RATE | {"name": "again"}]
    )

    assert (await ci.wait(run))["verdict"] == "failed"
    assert await verdicts(ci, run) == {"rate": "failed", "added: rate": "passed", "added: again": "failed"}


async def test_added_checks_are_commands_to_the_mode_and_the_rules(ci, lead):
    hidden = [{"name": "a", "run": "true"}, {"name": "b", "run": "true && terraform plan"}]
    before = await ci.get("/v1/sessions")
    assert await ci.refusal("/v1/runs", prompt="Go.", checks=hidden) == (
        403,
        "The check b can't be added: the rule for commands that run “terraform” denies it.",
    )
    assert await ci.get("/v1/sessions") == before

    run = await lead.run(EDIT, "Lowered.", project="careful", checks=[{"name": "mine", "run": "ls -l"}])
    assert "ls -l" in run["waiting_for"][0]["preview"]
    await lead.decide(run, "deny", reason="Not that.")
    assert (await lead.wait(run))["verdict"] == "unverified"

    again = await lead.post(
        f"/v1/sessions/{run['session_id']}/checks", checks=[{"name": "mine", "run": "ls"}]
    )
    await lead.decide(await lead.wait(again))
    assert (await lead.wait(again))["verdict"] == "passed"


async def test_artifacts_are_listed_fetched_published_revoked_and_deleted(ci, lead):
    run = await ci.run(call("bash", command="echo '<script>' > $OUTPUT_DIR/page.html"), "Made.")
    listed = f"/v1/artifacts?session_id={run['session_id']}"
    [page] = (await ci.get(listed))["items"]

    fetched = await ci.send("GET", f"/v1/artifacts/{page['id']}/content")
    assert (fetched.text, fetched.headers["Content-Disposition"][:11]) == ("<script>\n", "attachment;")
    publishing = await ci.wait(await ci.post("/v1/artifacts", session_id=run["session_id"], path="notes.txt"))
    await lead.decide(publishing)
    await ci.wait(publishing)
    published = (await ci.get(listed))["items"][0]
    link = published["link"].removeprefix("https://smith.example.com")
    assert await ci.get(link) == "first\n"

    assert (await lead.send("DELETE", f"/v1/artifacts/{page['id']}")).status == 403
    assert (await lead.send("DELETE", f"/v1/artifacts/{published['id']}/link")).status == 204
    assert (await ci.send("DELETE", f"/v1/artifacts/{page['id']}")).status == 204
    assert [(await ci.send("GET", path)).status for path in (link, f"/v1/artifacts/{page['id']}")] == [
        410,
        410,
    ]


async def test_schedules_need_no_slack_and_no_channel(world, ci, lead):
    made = await ci.post("/v1/schedules", cron=NEVER, timezone="europe/berlin", prompt=world.script("Fired."))
    path = f"/v1/schedules/{made['id']}"
    world.query("update schedules set due_at = ? where id = ?", time.time(), made["id"])

    async def last():
        return (firing := (await ci.get(path))["last"]) and firing["outcome"] == "done" and firing

    assert (await lead.get(f"/v1/runs/{(await until(last))['run_id']}"))["answer"] == "Fired."
    assert (await lead.post(f"{path}/pause"))["paused"] == "by lead"
    assert (await lead.refusal(f"{path}/resume"))[0] == 403
    assert (await ci.post(f"{path}/resume"))["next_at"] == made["next_at"]
    assert (await ci.refusal("/v1/schedules", cron=NEVER, prompt="Go.", allow=["publish"]))[0] == 403

    run = await lead.run(call("schedule", prompt="Later.", at="tomorrow 15:00"), "Set.", project="shop")
    await lead.decide(run)
    await lead.wait(run)
    later, _, audit = (await ci.get("/v1/schedules"))["items"]
    assert [(each["prompt"], each["channel"]) for each in (later, audit)] == [
        ("Later.", None),
        ("Audit.", None),
    ]
    assert (await lead.wait(await lead.post(f"/v1/schedules/{audit['id']}/run")))["status"] == "done"
    assert [(await ci.send(method, path)).status for method in ("DELETE", "GET")] == [204, 404]


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ({}, 400, "prompt: Field required."),
        ({"promt": "Go."}, 400, "did you mean 'prompt'?"),
        ({"prompt": "\ufeff \r\n"}, 400, "must not be blank"),
        ({"prompt": "a\0b"}, 400, "NUL"),
        ({"prompt": "\ud800"}, 400, "UTF-8"),
        ({"prompt": "Go.", "project": "careful"}, 403, "isn't among this token's projects"),
        ({"prompt": "Go.", "mode": "AUTO"}, 403, "not looser"),
        ({"prompt": "Go.", "branch": "mian"}, 400, "did you mean 'main'?"),
        ({"prompt": "Go.", "tools": ["bsh"]}, 400, "Did you mean bash?"),
        ({"prompt": "Go.", "mode": "plan", "must_change": True}, 403, "Plan mode changes no files"),
        ({"prompt": "Go.", "checks": [RATE | {"cwd": ".."}]}, 400, "checks.0.cwd"),
        ({"prompt": "Go.", "checks": [RATE | {"run": f"echo {token_of('ci')}"}]}, 400, "secrets"),
        ({"prompt": "Go.", "channel": "CGENERAL"}, 400, "isn't connected to Slack"),
        ({"prompt": "Go.", "session_id": "ses_none"}, 404, "no such session"),
    ],
)
async def test_a_bad_request_gets_one_line_with_the_cause(ci, body, status, cause):
    answered, detail = await ci.refusal("/v1/runs", **body)

    assert (answered, cause in detail) == (status, True), detail


async def test_size_nesting_and_rate_are_limited(world, ci):
    async def endless():
        for _ in range(11):
            yield b" " * 100_000

    for data, status in (
        (b" " * 1_000_001, 413),
        (endless(), 413),
        (b"[" * 33 + b"]" * 33, 400),
        (b"[" * 900_000, 400),
    ):
        answered, detail = (await ci.send("POST", "/v1/runs", data=data)).problem
        assert (answered, " over " in detail) == (status, True)

    answers = [await Client(world, "hasty").send("GET", "/v1/runs?limit=1") for _ in range(3)]
    assert [each.status for each in answers] == [200, 200, 429]
    assert 0 < int(answers[-1].headers["Retry-After"]) <= 30


async def test_the_payloads_import_nothing_heavy():
    probe = "import sys, bot.api.inputs, bot.api.event_payloads; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True, check=True).stdout

    assert {"aiohttp", "sqlalchemy", "core", "storage"}.isdisjoint(loaded.split())


async def test_an_idempotency_key_gives_the_same_run_for_a_day_and_across_a_restart(world, ci, lead):
    body, key = {"prompt": world.script("Once."), "project": "shop"}, {"Idempotency-Key": "build 7"}

    async def run_id(client):
        return (await client.send("POST", "/v1/runs", body, headers=key)).json["id"]

    [first] = set(await asyncio.gather(*(run_id(ci) for _ in range(5))))
    await ci.wait({"id": first})
    await world.crash()
    assert await run_id(ci) == first
    assert (await ci.send("POST", "/v1/runs", body | {"mode": "plan"}, headers=key)).problem[0] == 422
    assert await run_id(lead) != first
    world.query("update idempotency_keys set created_at = created_at - 86401")
    assert await run_id(ci) != first


async def command(client, text, **body):
    return await client.post("/v1/commands", text=text, **body)


async def latest_run(client, session_id):
    return await client.wait((await client.get(f"/v1/runs?session_id={session_id}"))["items"][0])


async def test_subcommands_answer_in_plain_text_and_name_the_session_that_they_start(world, ci, lead):
    own = (await ci.run(EDIT, "Lowered."))["session_id"]
    assert "This thread: " in (await command(ci, "!cost", session_id=own))["text"]
    assert "+FREE_FROM = 80" in (await command(ci, "!diff", session_id=own))["text"]

    fork = (await command(ci, "!fork", session_id=own))["new_session_id"]
    assert (await latest_run(ci, fork))["answer"].startswith("Ready")
    merged = (await command(ci, f"!merge {own} {fork}"))["new_session_id"]
    world.model.script("Follow the review skill.", "Reviewed.")
    reviewing = (await command(ci, "!review", project="shop"))["new_session_id"]
    await until(
        lambda: not world.query("select 1 from runs where session_id = ? and ended_at is null", reviewing)
    )
    assert (await latest_run(ci, reviewing))["answer"] == "Reviewed."
    for started in (fork, merged, reviewing):
        assert (await lead.get(f"/v1/sessions/{started}"))["project"] == "shop"


async def test_a_schedule_that_a_token_types_is_its_projects_to_see(ci, lead):
    answer = await command(ci, '!cron add "0 0 29 2 *" leap day', project="shop")
    number = answer["text"].split()[1]

    assert (await lead.get(f"/v1/schedules/{number}"))["prompt"] == "leap day"
    await command(ci, f"!cron delete {number}")


async def test_a_text_that_is_no_subcommand_starts_nothing(world, ci):
    own = (await ci.run(EDIT, "Lowered."))["session_id"]
    before = (
        world.query("select count(*) from runs where session_id = ?", own),
        world.query("select id from sessions"),
    )
    for text in (
        "fix the rates",
        "!pr is not needed yet",
        "!undo is broken",
        "!stop being so slow",
        "mode=plan",
    ):
        for where in ({"session_id": own}, {}):
            status, cause = await ci.refusal("/v1/commands", text=text, **where)
            assert (status, "POST /v1/runs" in cause) == (400, True), text
    assert await ci.refusal("/v1/commands", text="!undoo") == (400, "There is no !undoo. Did you mean !undo?")
    assert (
        world.query("select count(*) from runs where session_id = ?", own),
        world.query("select id from sessions"),
    ) == before


async def test_a_button_is_pressed_with_the_tokens_own_rights(world, ci, lead):
    plain = Client(world, "plain")
    run = await plain.run(call("bash", command="touch a"), "Touched.", project="careful")
    session, card = run["session_id"], {"action": "grant", "value": run["waiting_for"][0]["id"]}
    assert (await ci.refusal("/v1/buttons", **card))[0] == 404
    assert "isn't an approver" in (await plain.refusal("/v1/buttons", **card))[1]
    assert (await lead.refusal("/v1/buttons", action="launch", value="x"))[0] == 400
    await lead.post("/v1/buttons", **card)
    assert (await plain.wait(run))["answer"] == "Touched."

    (revoke,) = (await command(plain, "!grants", session_id=session))["buttons"]
    assert revoke.pop("label") == "Revoke" and (await ci.refusal("/v1/buttons", **revoke))[0] == 404
    assert "Only an admin" in (await lead.refusal("/v1/buttons", **revoke | {"action": "widen"}))[1]
    assert (await plain.post("/v1/buttons", **revoke))["text"].startswith("Revoked")


async def test_a_subcommand_gives_a_token_no_new_right(world, ci, lead):
    own = (await ci.run(EDIT, "Lowered."))["session_id"]
    other = (await lead.run("Hello.", project="careful"))["session_id"]
    for text in ("!cost", "!diff", "!fork", "!review", "!memory"):
        assert (await ci.refusal("/v1/commands", text=text, session_id=other))[0] == 404, text
    assert (await ci.refusal("/v1/commands", text=f"!merge {own} {other}"))[0] == 404
    assert (await ci.refusal("/v1/commands", text="!review", project="careful"))[0] == 403
    sessions = world.query("select id from sessions")
    for client, text, cause in [
        (lead, f"!merge {own} {other}", "sessions of one project"),
        (ci, "!review project=careful", "among this token's projects"),
        (ci, "!mode auto", "stricter"),
        (lead, "!console", "threadsmith login"),
        (lead, "!mute", "Only a person"),
        (lead, "!setup drop", "Only an admin"),
        (ci, f'!cron add "{NEVER}" allow=publish share it', "approve"),
        (ci, "!cron run 1", "no schedule 1"),
    ]:
        where = {} if "project=" in text else {"session_id": own}
        assert cause in (await client.refusal("/v1/commands", text=text, **where))[1], text
    assert world.query("select id from sessions") == sessions

    await command(ci, "!pr", session_id=own)
    pushing = await latest_run(ci, own)
    assert pushing["status"] == "waiting"
    await command(ci, "!stop", session_id=own)
    assert (await ci.wait(pushing))["status"] == "cancelled"

    await lead.run(
        call("memory", action="save", scope="personal", text="Likes oolong."), "Noted.", project="shop"
    )
    assert ["oolong" in (await command(each, "!memory"))["text"] for each in (lead, ci)] == [True, False]
