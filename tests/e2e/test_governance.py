"""Who may approve what: groups, rules, quorums and grants, and the operator's view of them."""

import json

import pytest
import pytest_asyncio

from tests.e2e import hooking
from tests.e2e.api import Client, with_clients
from tests.e2e.console import LINK, link_for, stored_link, visitor_with
from tests.e2e.world import COUNT, open_world
from tests.standins.model import Hold, call
from tests.support import until

pytestmark = pytest.mark.asyncio(loop_scope="module")

RULES = [
    {"tool": "bash", "prefix": "terraform apply", "action": "ask", "approvers": ["SOPS"], "approvals": 2},
    {"prefix": "git push", "action": "deny"},
    {"prefix": "ls", "action": "allow"},
    {"prefix": "pytest --live", "action": "ask"},
    {"tool": "edit", "path": "migrations/", "action": "ask", "approvers": ["UCAROL"]},
    {"path": "notes.txt", "action": "deny"},
]
PROJECTS = {
    "named": {"mode": "edit", "self_approval": False, "approvers": ["ada", "Dan", "kim"]},
    "shop": {
        "mode": "edit",
        "channels": ["CGENERAL"],
        "users": ["SDEVS"],
        "approvers": ["UALICE", "UBOB"],
        "rules": RULES,
    },
    "bank": {"mode": "edit", "self_approval": False, "approvers": ["UALICE", "UBOB", "UCAROL"]},
    "mint": {
        "mode": "edit",
        "self_approval": False,
        "approvers": ["UADA", "UBOB", "UCAROL"],
        "rules": [
            {"prefix": "deploy", "action": "ask", "approvals": 2},
            {"prefix": "rotate", "action": "ask", "approvers": ["UADA"]},
        ],
    },
}
MINT = {"projects": ["mint"]}
CLIENTS = {"laptop": MINT | {"approver": True}, "script": MINT, "dans": MINT | {"approver": True}}
PEOPLE = {
    "ada": {"slack": "uada", "github": "Ada-L", "clients": ["laptop", "script"], "operator": True},
    "dan": {"slack": "UDAN", "clients": ["dans"]},
    "kim": {"name": "Kim Park"},
}
HOOK = {"secret_env": "GITHUB_HOOK_SECRET", "project": "mint", "channel": "CMINT", "mode": "edit"}
HOOK["prompt"] = "See to {{ payload.comment.body }}"
HOOKS = {"github": HOOK | {"signature": "github"}, "unsigned": HOOK | {"signature": "token"}}
GRANT = "Approve for this thread"


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("governance")
    tables = {"slack": {"admins": ["UCAROL"]}, "people": PEOPLE, "hooks": HOOKS} | with_clients(**CLIENTS)
    tables["variables"] |= hooking.VARIABLES
    async with open_world(folder, projects=PROJECTS, started=False, **tables) as world:
        world.slack.add_user("UADA", "Ada")
        world.slack.add_channel("CMINT", "mint")
        world.slack.add_user("UDAN", "Dan")
        world.slack.add_group("SDEVS", ["UALICE", "UBOB", "UCAROL"])
        world.slack.add_group("SOPS", ["UBOB", "UCAROL", "UDAN"])
        await world.start()
        yield world


def bash(command):
    return call("bash", command=command)


async def refusal(world, card, button, user):
    await world.slack.click(card, button, user=user)
    await world.settle()
    return world.slack.ephemerals(user)[-1].content


async def asks(world, root, step):
    """Whether this call posts a card, which is then denied."""
    reply = await world.ask(step, "Over.", thread=root)
    await until(lambda: reply.reactions & {"raised_hand", "white_check_mark", "warning"})
    asked = "raised_hand" in reply.reactions
    if asked:
        await world.slack.click(await world.card(root), "Deny")
    await world.finished(reply)
    await world.settle()
    return asked


async def granted(world, step, options=""):
    root = await world.ask(step, "Granted.", options=options)
    await world.slack.click(await world.card(root), GRANT)
    await world.finished(root)
    await world.settle()
    return root


async def test_users_can_be_a_group(world):
    root = await world.ask("Never.", user="UDAN")

    await world.slack.wait_for_ephemeral("UDAN", "aren't among the users of shop")
    assert world.requests(root) == []


async def test_a_rule_names_itself_and_its_approvers_and_needs_two_of_them(world):
    root = await world.ask(bash("echo 1 >> executions.txt; terraform apply"), "Applied.")
    card = await world.card(root)

    assert "the rule for commands that run “terraform apply” asks" in card.content
    assert (card.pings, GRANT in card.buttons) == ({"SOPS"}, False)
    assert "aren't an approver" in await refusal(world, card, "Approve", "UALICE")
    await world.slack.click(card, "Approve", user="UBOB")
    await world.slack.wait_for(root, "Approved so far by Bob.")
    assert "already approved this" in await refusal(world, card, "Approve", "UBOB")
    assert world.executions(root) == 0
    await world.slack.click(card, "Approve", user="UDAN")
    await world.slack.wait_for(root, "Approved by Bob and Dan.")
    await world.finished(root)
    assert world.executions(root) == 1


async def test_one_denial_settles_a_quorum(world):
    root = await world.ask(bash("terraform apply"), "Dropped.")
    card = await world.card(root)
    await world.slack.click(card, "Approve", user="UBOB")
    await world.slack.click(card, "Deny", user="UCAROL")

    await world.finished(root)
    assert world.results(root) == ["Not run: Carol denied it."]


async def test_leaving_a_group_counts_at_once(world):
    root = await world.ask(bash("terraform apply"))
    card = await world.card(root)
    world.slack.add_group("SOPS", ["UBOB", "UCAROL"])

    assert "aren't an approver" in await refusal(world, card, "Approve", "UDAN")
    world.slack.add_group("SOPS", ["UBOB", "UCAROL", "UDAN"])


async def test_without_self_approval_nobody_who_asked_or_steered_may_approve(world):
    thinking = Hold(call("read", path="rates.py"))
    root = await world.ask(thinking, options="project=bank")
    await thinking.reached()
    await world.ask(COUNT, "Counted.", thread=root, user="UBOB")
    await world.settle()
    thinking.release()
    card = await world.card(root)

    assert card.pings == {"UCAROL"}
    for user in ("UALICE", "UBOB"):
        assert "needs someone else to approve" in await refusal(world, card, "Approve", user)
    await world.slack.click(card, "Approve", user="UCAROL")
    await world.finished(root)
    assert world.executions(root) == 1


async def test_rules_deny_allow_and_guard_paths(world):
    root = await world.ask(
        bash("true && (git -C . push)"),
        bash("ls rates.py"),
        bash("ls"),
        call("read", path="./notes.txt"),
        call("search", pattern="first"),
        call("write", path="migrations/0002.sql", content="drop table orders;\n"),
    )

    card = await world.card(root, "drop table orders;")
    pushed, listed, _, read, searched = world.results(root)
    assert pushed == "Not run: the rule for commands that run “git push” denies it."
    assert listed == "rates.py\n[Exit code 0.]"
    assert read == "Not run: the rule for files matching “notes.txt” denies it."
    assert "notes.txt" not in searched
    assert card.pings == {"UCAROL"}


async def test_a_grant_covers_its_prefix_in_its_thread_and_nothing_else(world):
    root = await granted(world, bash("pytest -q"))
    expected = {
        "pytest tests -x": False,
        "ls && pytest": False,
        "pytest; curl example.invalid": True,
        "pytest $(curl example.invalid)": True,
        "pytest > rates.py": True,
        "pytestx": True,
        "pytest --live": True,
    }

    assert {command: await asks(world, root, bash(command)) for command in expected} == expected
    assert world.count(root, "for this thread: commands that start with “pytest” won't ask again") == 1
    await world.card(await world.ask(bash("pytest -q")))


async def test_a_grant_for_edits_leaves_ask_rules_standing(world):
    root = await granted(world, call("write", path="a.txt", content="a"), options="mode=ask")

    assert not await asks(world, root, call("edit", path="rates.py", old="100", new="80"))
    assert await asks(world, root, bash("echo"))
    await world.ask(call("write", path="migrations/1.sql", content="x"), thread=root)
    assert GRANT not in (await world.card(root, "migrations/1.sql")).buttons


async def test_an_admin_widens_a_grant_and_an_approver_revokes_it(world):
    slack, root = world.slack, await granted(world, bash("date -u"))
    await slack.say("!grants", thread=root)
    listed = await slack.wait_for_ephemeral("UALICE", "“date”, in this thread, from Alice")
    assert listed.buttons == ["Revoke"]
    [given] = world.events(root, "grant_changed")
    await slack.say(f"!grants widen {given['grant_id']}", thread=root)
    await slack.wait_for_ephemeral("UALICE", "Only an admin")
    await slack.say("!grants", thread=root, user="UCAROL")
    await slack.click(await slack.wait_for_ephemeral("UCAROL", "“date”"), "Allow in the whole project")
    await slack.wait_for(root, "Carol allowed commands that start with “date” in all of shop.")

    elsewhere = await world.ask("Hello.")
    await world.finished(elsewhere)
    assert not await asks(world, elsewhere, bash("date"))
    assert (await world.service.run("policy", "bash", "date", "--project", "shop"))[1].startswith("allow:")
    await slack.click(listed, "Revoke")
    await slack.wait_for_ephemeral("UALICE", "Revoked")
    assert await asks(world, elsewhere, bash("date"))


@pytest.mark.parametrize(
    ("arguments", "answer"),
    [
        (
            ["bash", "ls; terraform apply", "--project", "shop"],
            "ask: the rule for commands that run “terraform apply” asks; it needs 2 approvals from SOPS",
        ),
        (["write", "a.py", "--project", "shop", "--mode", "plan"], "deny: plan mode allows no edits"),
        (["edit", "a.py", "--project", "bank"], "allow: edit mode allows edits"),
    ],
)
async def test_policy_says_whether_a_call_would_ask_and_why(world, arguments, answer):
    assert await world.service.run("policy", *arguments) == (0, f"{answer}\n", "")


async def test_audit_exports_who_asked_who_decided_and_what_ran_and_notices_tampering(world):
    root = await world.ask(COUNT, "Counted.")
    await world.slack.click(await world.card(root), "Approve", user="UBOB")
    await world.finished(root)
    session = world.session_id(root)

    code, output, _ = await world.service.run("audit")
    records = {
        each["kind"]: each for each in map(json.loads, output.splitlines()) if each["session"] == session
    }
    assert code == 0
    assert (records["message"]["actor"]["id"], records["message"]["text"]) == ("UALICE", root.request)
    assert [actor["id"] for actor in records["wait_settled"]["by"]] == ["UBOB"]
    assert records["call_started"]["intent"]["command"] == "echo 1 >> executions.txt"
    assert records["call_started"]["allowed_because"] == "approved by UBOB"

    seq = records["wait_settled"]["seq"]
    world.query(
        "update events set data = replace(data, 'UBOB', 'UDAN') where session_id = ? and seq = ?",
        session,
        seq,
    )
    code, _, errors = await world.service.run("audit", "--session", session)
    assert (code, errors.splitlines()[0]) == (1, f"The log of {session} was altered at event {seq}.")


async def test_a_vote_lapses_when_the_voter_leaves_the_group(world):
    root = await world.ask(bash("terraform apply"))
    card = await world.card(root)
    await world.slack.click(card, "Approve", user="UDAN")
    await world.slack.wait_for(root, "Approved so far by Dan.")
    world.slack.add_group("SOPS", ["UBOB", "UCAROL"])
    await world.slack.click(card, "Approve", user="UBOB")

    await world.settle()
    world.slack.add_group("SOPS", ["UBOB", "UCAROL", "UDAN"])
    assert world.events(root, "wait_settled") == []


async def test_a_denials_reason_steers_the_run(world):
    root = await world.ask(bash("true"), COUNT, options="project=bank")
    await world.slack.click(await world.card(root), "Deny with a reason", user="UBOB")
    await world.slack.submit_view(await world.slack.wait_for_modal("UBOB"), {"text": "count instead"})

    assert "needs someone else" in await refusal(
        world, await world.card(root, "executions"), "Approve", "UBOB"
    )


async def test_a_stop_does_not_wash_off_who_asked(world):
    root = await world.ask(Hold(), options="project=bank")
    await world.slack.say("!stop", thread=root)
    await world.slack.wait_for(root, "Stopped")
    await world.slack.say("!check", thread=root)
    await world.slack.wait_for(root, "Not verified")
    await world.ask(COUNT, thread=root, user="UCAROL")

    assert "needs someone else" in await refusal(world, await world.card(root), "Approve", "UALICE")


async def test_without_self_approval_a_grant_does_not_cover_its_giver(world):
    root = await world.ask(bash("touch a"), "Touched.", options="project=bank")
    await world.slack.click(await world.card(root), GRANT, user="UBOB")
    await world.finished(root)

    assert not await asks(world, root, bash("touch b"))
    await world.ask(bash("touch c"), thread=root, user="UBOB")
    await world.card(root, "touch c")


async def vote(world, client, root):
    """The status and the text of the answer to that token's approval of the thread's latest card."""
    path = f"/v1/approvals/{world.events(root, 'wait_opened')[-1]['wait_id']}"
    answer = await Client(world, client).send("POST", path, {"decision": "approve"})
    return answer.status, answer.text


async def asked_by_token(world, client, step):
    request = world.script(step, "Done.")
    await Client(world, client).post("/v1/runs", prompt=request, channel="CMINT")
    root = await world.slack.wait_for_message("CMINT", request)
    return root, await world.card(root)


async def test_a_person_has_one_vote_from_slack_and_by_their_token(world):
    root = await world.ask(bash("deploy"), "Deployed.", options="project=mint")
    card = await world.card(root)
    assert (await vote(world, "laptop", root))[0] == 200

    assert "already approved this" in await refusal(world, card, "Approve", "UADA")
    await world.slack.click(card, "Approve", user="UBOB")
    await world.slack.wait_for(root, "Approved by laptop and Bob.")


async def test_a_request_from_slack_cannot_be_approved_by_its_persons_token_or_as_the_operator(
    world, monkeypatch
):
    root = await world.ask(COUNT, options="project=mint", user="UADA")
    await world.card(root)
    monkeypatch.setitem(world.service.config["server"], "public_url", world.service.url)
    _, link, _ = await world.service.run("login")
    operator = await visitor_with(LINK.search(link)[0])

    status, text = await vote(world, "laptop", root)
    assert (status, "needs someone else" in text) == (403, True)
    wait_id = world.events(root, "wait_opened")[0]["wait_id"]
    assert "needs someone else" in (await operator.press(f"approve {wait_id}")).text


async def test_a_name_in_a_list_holds_in_slack_and_in_the_console(world):
    root = await world.ask(COUNT, COUNT, "Counted.", options="project=named", user="UADA")
    card = await world.card(root)
    assert (card.pings, "Kim Park" in card.content) == ({"UDAN"}, True)
    ada, kim = [await visitor_with(stored_link(world, f"person:{name}")) for name in ("ada", "kim")]

    approve = f"approve {world.events(root, 'wait_opened')[0]['wait_id']}"
    assert "needs someone else" in (await ada.press(approve)).text
    assert world.events(root, "decision_refused")[0]["actor"]["id"] == "UADA"
    await kim.press(approve)
    await world.slack.wait_for(root, "Approved by Kim Park")
    await world.slack.click(await world.card(root), "Approve", user="UDAN")
    await world.finished(root)


async def test_a_request_by_a_token_cannot_be_approved_by_its_person_in_slack_or_the_console(world):
    root, card = await asked_by_token(world, "script", COUNT)
    ada, wait_id = (
        await visitor_with(await link_for(world, "UADA")),
        world.events(root, "wait_opened")[0]["wait_id"],
    )

    assert card.pings == {"UBOB", "UCAROL"}
    assert "needs someone else" in await refusal(world, card, "Approve", "UADA")
    assert "needs someone else" in (await ada.press(f"approve {wait_id}")).text


@pytest.mark.parametrize("is_signed", [True, False])
async def test_the_author_of_a_comment_is_a_requester_if_the_forge_signed_it(world, is_signed):
    request = world.script(COUNT, "Counted.")
    payload = {"action": "created", "comment": {"body": request, "user": {"login": "ADA-l"}}}
    if is_signed:
        await hooking.from_github(world, **payload)
    else:
        await hooking.with_token(world, "unsigned", payload)
    root = await world.slack.wait_for_message("CMINT", request)
    card = await world.card(root)

    if is_signed:
        assert "needs someone else" in await refusal(world, card, "Approve", "UADA")
    await world.slack.click(card, "Approve", user="UBOB" if is_signed else "UADA")
    await until(lambda: world.executions(root) == 1, "the command to run")


async def test_a_grant_does_not_cover_what_its_giver_asks_by_a_token(world):
    root = await world.ask(bash("touch a"), "Touched.", options="project=mint")
    await world.slack.click(await world.card(root), GRANT, user="UADA")
    await world.finished(root)
    session = world.session_id(root)

    assert (await Client(world, "dans").run(bash("touch b"), "Done.", session_id=session))["status"] == "done"
    assert (await Client(world, "script").run(bash("touch c"), session_id=session))["status"] == "waiting"


async def test_a_persons_ids_share_no_rights(world):
    root = await world.ask(bash("deploy && rotate"), "Rotated.", options="project=mint")
    card = await world.card(root)

    assert (await vote(world, "script", root))[0] == 403
    assert "aren't an approver" in await refusal(world, card, "Approve", "UDAN")
    assert [(await vote(world, client, root))[0] for client in ("laptop", "dans")] == [200, 200]
    # The rule that names her member id is still open, and her token's vote doesn't stand in her way.
    assert world.events(root, "wait_settled") == []
    await world.slack.click(card, "Approve", user="UADA")
    await world.finished(root)


async def test_votes_and_requesters_from_before_people_were_linked_count_as_one_person(world):
    world.service.config["people"] = {name: {} for name in PEOPLE}
    await world.crash()
    voted = await world.ask(bash("deploy"), "Deployed.", options="project=mint")
    await world.card(voted)
    assert (await vote(world, "laptop", voted))[0] == 200
    _, asked = await asked_by_token(world, "script", COUNT)

    world.service.config["people"] = PEOPLE
    await world.crash()
    assert "already approved this" in await refusal(world, await world.card(voted), "Approve", "UADA")
    assert "needs someone else" in await refusal(world, asked, "Approve", "UADA")
