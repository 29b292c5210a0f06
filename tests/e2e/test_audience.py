"""Nothing of a project shows in a channel that outsiders can read, until an approver allows it."""

import itertools
import json
import re

import pytest
import pytest_asyncio

from tests.e2e import hooking
from tests.e2e.api import Client, with_clients
from tests.e2e.console import link_for, visitor_with
from tests.e2e.world import COUNT, holding, open_world
from tests.standins.model import Hold, call
from tests.support import until

pytestmark = pytest.mark.asyncio(loop_scope="module")

ALLOW, MOVE = "Allow this channel", "Move to a direct message"
PROJECTS = {
    "shop": {"channels": ["CGENERAL"]},
    "vault": {"users": ["UALICE", "SKEEPERS"], "channels": ["#keep"]},
    "bank": {"approvers": ["UALICE", "UCAROL"], "self_approval": False},
}
HOOK = {"project": "shop", "secret_env": "GITHUB_HOOK_SECRET", "signature": "token", "channel": "CHOOKED"}
EDIT = call("edit", path="rates.py", old="100", new="80")
_serial = itertools.count(1)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def world(tmp_path_factory):
    clients = with_clients(ci={"projects": ["shop"], "approver": True})
    async with open_world(
        tmp_path_factory.mktemp("audience"),
        projects=PROJECTS,
        clients=clients["clients"],
        variables=clients["variables"] | hooking.VARIABLES,
        hooks={"alerts": HOOK | {"prompt": "{{ payload.request }}"}},
        started=False,
    ) as world:
        world.slack.add_group("SKEEPERS", ["UCAROL"])
        world.slack.add_channel("CHOOKED", "hooked", shared=True)
        await world.start()
        yield world


def channel(world, name=None, **how):
    number = next(_serial)
    return world.slack.add_channel(f"CROOM{number}", name or f"room-{number}", **how)


async def ask(world, where, *steps, project="shop", **how):
    return await world.ask(*steps, options=f"project={project}", channel=where, **how)


def ever_shown(world, where):
    """Every version of all that the bot has posted in a channel."""
    posts = [each for each in world.slack.history[where].values() if each.user == world.slack.bot_user]
    return "\n".join(f"{version!r} {version.text}" for each in posts for version in each.versions)


def now_shown(world, where):
    return "\n".join(
        each.content for each in world.slack.history[where].values() if each.user == world.slack.bot_user
    )


async def test_an_ordinary_channel_gets_no_card(world):
    root = await world.ask("Ordinary.")
    await world.finished(root)
    assert ALLOW not in ever_shown(world, "CGENERAL")
    assert world.slack.ephemerals("UALICE") == []


@pytest.mark.parametrize(
    ("how", "project", "named"),
    [
        ({"shared": True}, "shop", "1 other organisation"),
        ({"members": ["UALICE", "UGUEST"]}, "shop", "1 guest"),
        ({"members": ["UALICE"]}, "vault", "colleagues"),
        ({"members": ["UALICE", "UBOB"], "private": True}, "vault", "colleagues"),
    ],
)
async def test_a_request_is_held_until_an_approver_allows_the_channel(world, how, project, named):
    where = channel(world, **how)
    root = await ask(world, where, EDIT, "Lowered.", project=project)
    card = await world.slack.wait_for(root, button=ALLOW)
    await world.settle()

    assert world.slack.replies(root) == [card]
    assert project not in ever_shown(world, where)
    assert not world.requests(root)
    assert {named, project} <= set(
        re.findall(f"{named}|{project}", world.slack.ephemerals("UALICE")[-1].content)
    )

    await world.slack.click(card, ALLOW)
    await world.slack.wait_for(root, "Lowered.")
    await until(lambda: not card.buttons, "the card to close")
    again = await ask(world, where, "Again.", project=project)
    await world.slack.wait_for(again, "Again.")
    assert not any(
        ALLOW in version.buttons for each in world.slack.replies(again) for version in each.versions
    )


async def test_a_restricted_project_needs_no_card_among_its_users_or_in_its_own_channels(world):
    theirs = channel(world, private=True, members=["UALICE", "UCAROL", "UALERTS"])
    for where in (theirs, listed := channel(world, "keep")):
        await world.slack.wait_for(await ask(world, where, "Fine.", project="vault"), "Fine.")
        assert ALLOW not in ever_shown(world, where)

    await world.slack.join("UGUEST", listed)
    await world.slack.wait_for(await ask(world, listed, "Not now.", project="vault"), button=ALLOW)


async def test_only_an_approver_allows_and_only_for_that_project(world):
    slack, where = world.slack, channel(world, shared=True)
    root = await ask(world, where, "Banked.", project="bank")
    card = await slack.wait_for(root, button=ALLOW)
    other = await ask(world, where, "Shopped.")
    for user, refusal in (
        ("UOUTSIDER", "Only an approver"),
        ("UBOB", "Only an approver"),
        ("UALICE", "You asked"),
    ):
        await slack.click(card, ALLOW, user=user)
        assert "bank" not in (await slack.wait_for_ephemeral(user, refusal)).content
    await slack.click(card, MOVE, user="UBOB")
    await slack.wait_for_ephemeral("UBOB", "Only the person who began this")

    await slack.click(await slack.wait_for_message(slack.dm("UCAROL"), "bank", ALLOW), ALLOW, user="UCAROL")
    await slack.wait_for(root, "Banked.")
    await world.settle()
    assert [each.buttons for each in slack.replies(other)] == [[ALLOW, MOVE]]


@pytest.mark.parametrize("change", ["guest", "shared"])
async def test_a_channel_that_changes_in_mid_run_gets_nothing_more(world, change):
    slack, where, hold = world.slack, channel(world), Hold(EDIT)
    root = await ask(world, where, hold, "The fee is lower.")
    await hold.reached()
    await (slack.join("UGUEST", where) if change == "guest" else slack.share(where, "TPARTNER"))
    await world.settle()
    hold.release()
    card = await slack.wait_for(root, button=ALLOW)
    await until(lambda: world.events(root, "run_ended"), "the run to end")
    await world.settle()
    await slack.say("!diff", thread=root)
    await world.settle()
    assert not re.search("lower|rates|FREE_FROM", ever_shown(world, where))

    if change == "guest":
        await world.crash()
    await slack.click(card, ALLOW)
    result, diff = await slack.wait_for(root, "The fee is lower."), await slack.wait_for(root, "FREE_FROM")
    assert result.ts < diff.ts

    await slack.share(where, "TTHIRD")
    reply = await world.reply(root, "For three.")
    await slack.wait_for(root, button=ALLOW)
    assert not world.requests(reply)


async def test_held_work_goes_on_by_itself_once_the_guest_has_left(world):
    root = await ask(world, where := channel(world, members=["UALICE", "UGUEST"]), "Among us.")
    await world.slack.wait_for(root, button=ALLOW)
    await world.slack.leave("UGUEST", where)
    await world.slack.wait_for(root, "Among us.")


async def test_a_held_request_moves_to_a_direct_message_with_its_thread_and_files(world):
    slack, where = world.slack, channel(world, shared=True)
    report = await slack.say("The total is off by one.", user="UOUTSIDER", channel=where)
    request = await ask(world, where, "In private.", thread=report, files=[slack.file("a.txt", b"a")])
    added = await world.reply(report, "In private.")
    await world.settle()
    await slack.click(await slack.wait_for(report, button=MOVE), MOVE)

    root = await slack.wait_for_message(slack.dm("UALICE"), request.request)
    await slack.wait_for(root, "In private.")
    assert re.search("(?s)off by one.*a.txt", "\n".join(world.requests(request)[0].user_texts))
    await until(lambda: world.requests(added), "the reply without a mention to be read")
    await world.reply(root, "And more.")
    await slack.wait_for(root, "And more.")
    assert "private" not in ever_shown(world, where)
    assert world.query("select private from sessions where id = ?", world.session_id(root))[0][0]


async def test_a_thread_moves_to_a_direct_message_with_what_was_held(world):
    slack, where, hold = world.slack, channel(world), Hold("The second answer.")
    root = await ask(world, where, COUNT, "The first answer.")
    await world.finished(root)
    session_id = world.session_id(root)
    await world.reply(root, hold)
    await hold.reached()
    await slack.join("UGUEST", where)
    await world.settle()
    hold.release()
    await slack.click(await slack.wait_for(root, button=MOVE), MOVE)

    moved = await slack.wait_for_message(slack.dm("UALICE"), root.request)
    await slack.wait_for(moved, "The second answer.")
    await world.finished(await world.reply(moved, COUNT, "The third answer."))
    assert (world.session_id(moved), world.executions(moved)) == (session_id, 2)

    await slack.say("!forget for good", thread=moved)
    await until(lambda: "first" not in now_shown(world, where), "what stayed in the channel to be erased")
    assert not re.search("second|third", ever_shown(world, where))


async def test_a_move_takes_an_open_card_along_and_leaves_nothing_at_work_in_the_channel(world):
    slack, where = world.slack, channel(world)
    await world.finished(root := await ask(world, where, EDIT, "Lowered."))
    request = await ask(world, where, COUNT, "Approved.", project="shop mode=ask", thread=root)
    old = await world.card(root)
    await slack.join("UGUEST", where)
    await world.settle()
    await slack.say("!diff", thread=root)
    await slack.click(await slack.wait_for(root, button=MOVE), MOVE)

    moved = await slack.wait_for_message(slack.dm("UALICE"), root.request)
    await slack.click(await world.card(moved), "Approve")
    await slack.wait_for(moved, "Approved.")
    await world.settle()
    assert (old.content, request.reactions) == ("Moved.", set())
    assert not any("Stop" in each.buttons for each in slack.replies(root))


async def test_erasing_waits_for_no_approver_and_shows_nothing_that_was_held(world):
    slack, where, password = world.slack, channel(world), "tulip7x-marmot"
    root = await ask(world, where, "Begun.")
    await world.finished(root)
    told = await slack.say(f"{world.script(f'I used {password}.')} Use {password}", thread=root)
    await world.finished(told)
    await world.reply(root, hold := Hold(f"Unseen, with {password}."))
    await hold.reached()
    await slack.join("UGUEST", where)
    await world.settle()
    hold.release()
    await slack.wait_for(root, button=ALLOW)

    await slack.delete(told)
    await slack.wait_for(root, "I used [erased]")
    await slack.say("!forget for good", thread=root)
    await until(lambda: "Begun" not in now_shown(world, where), "the thread to be erased")
    await world.settle()
    assert not world.query("select key from chat_outbox where status = 'held' and lane like ?", f"{where}/%")
    assert "Unseen" not in ever_shown(world, where)


async def test_a_slash_commands_words_are_held_too(world):
    slack, where = world.slack, channel(world, shared=True)
    await slack.slash(world.script("For no project."), channel=where)
    await slack.wait_for_ephemeral("UALICE", "Begin it with project=")
    for button, destination in ((MOVE, slack.dm("UALICE")), (ALLOW, where)):
        await slack.slash(f"project=shop {(request := world.script('Slashed.'))}", channel=where)
        card = await slack.wait_for_message(where, button=button)
        assert "task" not in ever_shown(world, where)
        await slack.click(card, button)
        await slack.wait_for(await slack.wait_for_message(destination, request), "Slashed.")
        await world.settle()


async def test_the_picker_shows_its_projects_only_to_the_asker(world):
    root = await world.ask("Picked.", channel=(where := channel(world, shared=True)))
    await world.slack.click(await world.slack.wait_for_ephemeral("UALICE", "which project", "vault"), "vault")
    await world.slack.wait_for(root, button=ALLOW)
    assert not re.search("vault|bank|shop", ever_shown(world, where))


async def test_stop_drops_a_held_request(world):
    slack, where = world.slack, channel(world, shared=True)
    root = await ask(world, where, "Never.")
    card = await slack.wait_for(root, button=ALLOW)
    old = card.copy()
    await slack.say("!stop", thread=root)
    await slack.wait_for(root, "That request was stopped.")
    await slack.click(old, ALLOW)
    await slack.wait_for_ephemeral("UALICE", "Nothing is waiting")
    assert not world.requests(root)


async def test_a_card_closes_once_its_request_is_deleted(world):
    root = await ask(world, where := channel(world, shared=True), "Never.")
    await world.slack.wait_for(root, button=ALLOW)
    await world.slack.delete(root)
    await world.settle()
    await world.slack.join("UBOB", where)  # The holds are looked at now, and not in a few seconds.
    await world.slack.wait_for(root, "Nothing is waiting here")


async def test_schedules_hooks_and_the_api_wait_for_one_card_in_the_channel(world):
    slack, where, ci = world.slack, "CHOOKED", Client(world, "ci")
    await hooking.with_token(world, "alerts", {"request": world.script("From the hook.")})
    card = await slack.wait_for_message(where, button=ALLOW)
    assert (await ci.run("From the API.", channel=where))["status"] == "done"
    await world.cron(f'add "0 0 29 2 *" project=shop {world.script("From the clock.")}', channel=where)
    number = re.match(r"Schedule (\d+)", (await slack.wait_for_ephemeral("UALICE", "Schedule")).content)[1]
    await slack.slash(f"cron run {number}", channel=where)
    await until(
        lambda: (
            len(world.query("select 1 from chat_outbox where status = 'held' and key like ?", "root/%")) == 3
        ),
        "three",
    )
    assert list(slack.history[where].values()) == [card]
    assert not re.search("task|shop|alerts|From", ever_shown(world, where))

    await slack.click(card, ALLOW)
    answers = ("From the hook.", "From the API.", "From the clock.")
    await until(lambda: all(each in ever_shown(world, where) for each in answers), "all three answers")


async def test_an_allowance_is_listed_audited_and_revocable(world):
    slack, where = world.slack, channel(world, shared=True)
    root = await ask(world, where, "Allowed.")
    await slack.click(await slack.wait_for(root, button=ALLOW), ALLOW, user="UBOB")
    await world.finished(root)
    [(number,)] = world.query("select id from chat_allowances where channel = ?", where)

    await slack.slash("channels", user="UCAROL")
    await slack.wait_for_ephemeral("UCAROL", f"Allowance {number}:", "Revoke")
    await slack.slash(f"channels revoke {number}", user="UGUEST")
    await slack.wait_for_ephemeral("UGUEST", f"There is no allowance {number}")
    await Client(world, "ci").post("/v1/commands", text=f"!channels revoke {number}")
    await world.reply(root, "Revoked.")
    await slack.wait_for(root, button=ALLOW)
    await slack.say("!stop", thread=root)
    await slack.wait_for(root, "That request was stopped.")

    _, output, _ = await world.service.run("audit", "--session", world.session_id(root))
    records = [json.loads(line) for line in output.splitlines()]
    assert [(each["kind"], each["actor"]["id"]) for each in records if each.get("channel") == where] == [
        ("channel_allowed", "UBOB"),
        ("channel_revoked", "client:ci"),
    ]


async def test_a_hold_that_nobody_decides_expires_and_its_asker_is_told(world):
    root = await ask(world, where := channel(world, shared=True), "Too late.")
    await world.slack.wait_for(root, button=ALLOW)
    world.query("update chat_holds set held_at = 0 where channel = ?", where)
    await world.slack.join("UBOB", where)
    await world.slack.wait_for(root, "Nobody allowed this channel in time")
    await world.slack.wait_for_message(world.slack.dm("UALICE"), "for shop in time")
    assert not world.requests(root)


async def test_a_slow_look_up_holds_the_posts_and_not_the_run_or_other_channels(world):
    where, shared = channel(world), channel(world, shared=True)
    slow = [world.slack.hold("conversations.members", when=holding(f'"{each}"')) for each in (where, shared)]
    await world.slack.slash(f"project=shop {world.script('Slashed.')}", channel=shared)
    await slow[1].reached()
    root = await ask(world, where, "At last.")
    await world.finished(await world.ask("Meanwhile."))
    await until(lambda: world.requests(root), "the model to be asked")
    assert world.slack.replies(root) == []
    for each in slow:
        each.release()
    await world.slack.wait_for(root, "At last.")
    assert ALLOW not in ever_shown(world, where)
    card = await world.slack.wait_for_message(shared, button=ALLOW)
    assert world.slack.messages(shared) == [card]


async def test_an_audience_that_cant_be_learnt_holds_the_request_and_says_why(world):
    slack, where = world.slack, channel(world, private=True)
    slack.scopes.remove("groups:read")
    root = await ask(world, where, "Known now.")
    await slack.wait_for(root, "it needs groups:read", ALLOW)
    assert not world.requests(root)
    blind = await ask(world, where, "Allowed blind.", project="vault")
    await slack.click(await slack.wait_for(blind, button=ALLOW), ALLOW)
    await world.finished(blind)
    slack.scopes.add("groups:read")
    await slack.join("UBOB", where)
    await slack.wait_for(root, "Known now.")
    assert not world.query("select 1 from chat_allowances where revoked_at is null and channel = ?", where)


async def test_a_renamed_projects_old_work_is_only_for_its_owner_and_admins(world):
    slack, where = world.slack, channel(world, private=True, members=["UALICE", "UCAROL"])
    root = await ask(world, where, EDIT, "Edited.", project="vault")
    await world.finished(root)
    await world.cron('add "0 0 29 2 *" project=vault count the gold', channel=where)
    await slack.wait_for_ephemeral("UALICE", "count the gold")
    projects = world.service.config["projects"]
    projects["safe"] = projects.pop("vault")
    world.service.config["slack"]["admins"] = ["UCAROL"]
    await slack.join("UBOB", where, deliver=False)
    await world.crash()

    for typed in ("!diff", "!memory", "!artifacts", "!cost", "!fork"):
        slack.private_messages.clear()
        await slack.say(typed, user="UBOB", thread=root)
        await slack.wait_for_ephemeral("UBOB", "only for its owner and admins")
    for user in ("UALICE", "UCAROL"):
        await slack.say("!diff", user=user, thread=root)
        await slack.wait_for_ephemeral(user, "FREE_FROM = 80")
    assert "FREE_FROM" not in ever_shown(world, where)

    await slack.say("!artifacts", thread=root)
    await slack.click(await slack.wait_for_ephemeral("UALICE", button="Attach here"), "Attach here")
    await slack.wait_for_ephemeral("UALICE", "no longer configured")
    for user, sees in (("UALICE", True), ("UBOB", False)):
        visitor = await visitor_with(await link_for(world, user))
        assert (
            "FREE_FROM" in (await visitor.get(f"/sessions/{world.session_id(root)}/changes")).text
        ) is sees
        assert ("count the gold" in (await visitor.get("/schedules")).text) is sees
        files = await visitor.get(f"/sessions/{world.session_id(root)}/files")
        assert files.status == (400 if sees else 404)


async def test_sessions_turn_private_with_their_channel_also_after_the_bot_has_left_it(world):
    root = await ask(world, where := channel(world), "Public so far.")
    await world.finished(root)
    await world.settle()
    world.slack.add_channel(where, "closed", private=True, bot_is_member=False)
    await world.crash()
    is_private = "select 1 from sessions where private and id = ?"
    await until(lambda: world.query(is_private, world.session_id(root)), "the session to be private")


async def test_on_postgres_a_request_and_a_post_are_held_then_moved_or_allowed(tmp_path):
    async with open_world(tmp_path, postgres=True) as world:
        slack, where, hold = world.slack, channel(world), Hold("Held on its way.")
        running = await ask(world, where, hold)
        await hold.reached()
        await slack.share(where, "TPARTNER")
        await world.settle()
        hold.release()
        waiting = await ask(world, where, "Held at the start.")
        await slack.click(await slack.wait_for(running, button=MOVE), MOVE)
        await slack.wait_for(await slack.wait_for_message(slack.dm("UALICE"), "Moved here"), "on its way")
        assert "Held" not in ever_shown(world, where)

        await slack.click(await slack.wait_for(waiting, button=ALLOW), ALLOW)
        await slack.wait_for(waiting, "Held at the start.")
        await slack.click(await slack.wait_for_ephemeral("UALICE", button="Revoke"), "Revoke")
        await slack.wait_for_ephemeral("UALICE", "Revoked")
        await slack.wait_for(await ask(world, where, "Held again."), button=ALLOW)
