"""Schedules. Time passes by moving a schedule's due time in the database."""

import asyncio
import itertools
import json
import re
import time
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
import pytest_asyncio

from tests.e2e.api import Client, with_clients
from tests.e2e.world import COUNT, allow_colleagues, open_world
from tests.standins.model import Failing, Hold, call
from tests.support import until

pytestmark = pytest.mark.asyncio(loop_scope="module")

PROJECTS = {
    "shop": {"mode": "edit", "users": ["SDEVS", "UROOT"], "approvers": ["UALICE", "UCAROL"]},
    "nightly": {"mode": "edit", "users": ["UALICE"], "unattended": "deny"},
    "ruled": {"users": ["UALICE"], "rules": [{"tool": "schedule", "action": "deny"}]},
    "thrifty": {"users": ["UALICE"], "budget": {"steps": 1}},
}
NEVER = "0 0 29 2 *"
_serial = itertools.count(1)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def world(tmp_path_factory):
    folder, clients = tmp_path_factory.mktemp("schedules"), {"projects": ["shop"]}
    options = with_clients(ci=clients, other=clients) | {"slack": {"admins": ["UROOT"]}}
    async with open_world(folder, projects=PROJECTS, started=False, **options) as world:
        world.slack.add_user("UROOT", "Root")
        world.slack.add_user("UALICE", "Alice", tz="America/Sao_Paulo")
        world.slack.add_user("UDAN", "Dan")
        world.slack.add_group("SDEVS", ["UALICE", "UBOB", "UCAROL", "UDAN"])
        await world.start()
        yield world


@pytest.fixture
def channel(world):
    name = f"CCRON{next(_serial)}"
    world.slack.add_channel(name, name.lower())
    allow_colleagues(world, name, *PROJECTS)
    world.query("insert into chat_defaults values (?, 'project', 'shop')", name)
    return name


async def add(world, channel, *steps, options="", user="UALICE"):
    """A schedule that is due only when a test says so."""
    answer = await world.cron(f'add "{NEVER}" {options} {world.script(*steps)}', channel, user)
    return int(re.match(r"Schedule (\d+) ", answer)[1])


def outcomes(world, number):
    return [
        outcome
        for (outcome,) in world.query(
            "select outcome from firings where schedule_id = ? order by due_at", number
        )
    ]


def make_due(world, number):
    world.query("update schedules set due_at = ? where id = ?", time.time(), number)


async def fire(world, number, *expected):
    make_due(world, number)
    await until(lambda: outcomes(world, number) == list(expected), f"the outcomes {expected}")
    await world.settle()


async def test_three_times_in_the_persons_zone_show_before_a_button_saves_it_once(world, channel):
    slack = world.slack

    async def offered(text):
        return await world.answer_to(slack.slash(f"cron {text}", channel=channel))

    async def press(offer, label):
        return (await world.answer_to(slack.click(offer, label))).content

    def saved():
        return [each for (each,) in world.query("select id from schedules where channel = ?", channel)]

    offer = await offered("add “0 21 * * 1–5” Summarise <yesterday's> commits")
    answer = offer.content
    assert (
        "At 21:00 on Monday through Friday (America/Sao_Paulo), in shop: Summarise <yesterday's> commits"
        in answer
    )
    assert len(re.findall(r"(Mon|Tue|Wed|Thu|Fri) \d\d \w+ \d{4}, 21:00", answer)) == 3
    assert saved() == []
    assert "will post here" in await press(offer, "Save")
    assert "saved already" in await press(offer, "Save")
    [number] = saved()
    assert "Paused: by Alice" in await world.cron(f"pause {number}", channel)

    choice = await offered(f'edit {number} "every day at 5" Dig.')
    assert [len(re.findall(rf"\d{{4}}, {hour}:00", choice.content)) for hour in ("05", "17")] == [3, 3]
    assert "is changed. At 17:00 every day" in await press(choice, "Save every day at 17:00")
    assert "like that already" in await press(choice, "Save every day at 17:00")
    assert "changed or deleted in the meantime" in await press(choice, "Save every day at 05:00")

    choice = await offered('add "every 29 feb at 9" timezone=IST Dig.')
    assert "February 29 (Asia/Kolkata)" in await press(choice, "Save 0 9 29 2 * Asia/Kolkata")
    assert "will post here" in (await offered(f'add "{NEVER}" {"Dig deep. " * 200}')).content


async def test_bad_schedules_are_refused_with_the_cause(world, channel):
    for text, cause in [
        ('add "* * * * *" spam', "at least 5 minutes apart"),
        ('add "0 25 * * *" late', "bad hour"),
        ("add @daily", "Write it like this"),
        ("add @daily timezone=Mars/Base dig", "no time zone"),
        ("add @daily allow=root dig", "can't be allowed “root”"),
        ("add  @daily tz=UTC dig", "no other options"),
        ("add 0 0 9 * * 1-5 dig", "five fields"),
        ("add @daily project=ruled dig", "the rule for the schedule tool denies it"),
        ("add 9am dig up all the roots", "Write it like this"),
        ("add @daily branch=mian dig", "no other options"),
        ("delete  999", "no schedule 999"),
    ]:
        assert cause in await world.cron(text, channel)


async def test_a_firing_posts_one_line_in_its_channel_and_a_reply_continues_it(world, channel):
    slack, report = (
        world.slack,
        "\n".join(["Three things are outdated.", *(f"- item {n}" for n in range(200))]),
    )
    number = await add(world, channel, report)
    await world.finished(await world.ask("Chatting.", channel=channel))
    make_due(world, number)
    await world.cron("list", channel)

    root = await slack.wait_for_message(channel, "Three things are outdated.")
    await slack.wait_for(root, "item 199")
    assert (root.thread_ts, root.content.count("\n"), len(slack.messages(channel))) == (None, 0, 1)
    reply = await world.reply(root, "Fixed the second.", user="UBOB")
    await world.finished(reply)
    assert "item 1" in world.requests(reply)[0].messages[-2].text
    assert "Three things are outdated." in root.content
    await until(lambda: outcomes(world, number) == ["done"])
    await slack.open_home()
    await slack.wait_for_home("UALICE", "): Done.")


async def test_a_run_with_nothing_to_report_posts_nothing(world, channel):
    number = await add(world, channel, "NOTHING_TO_REPORT")
    await fire(world, number, "silent")

    assert world.slack.messages(channel) == []
    assert "): Nothing to report." in await world.cron("list", channel)


async def test_a_firing_never_overlaps_its_last_run_and_withdraws_one_that_waits(world, channel):
    thinking = Hold(COUNT)
    number = await add(world, channel, thinking, "Counted.")
    make_due(world, number)
    await thinking.reached()
    make_due(world, number)
    await until(lambda: outcomes(world, number) == ["started", "overlapped"])
    thinking.release()
    first = await world.slack.wait_for_message(channel, "waiting for a person")
    card = await world.card(first)

    await fire(world, number, "stopped", "overlapped", "started")
    await until(lambda: "Withdrawn: the schedule's next run" in card.content and "stopped" in first.content)
    second = await world.slack.wait_for_message(channel, "waiting for a person")
    await world.slack.click(await world.card(second), "Approve", user="UCAROL")
    await world.slack.wait_for(second, "Counted.")
    await until(
        lambda: second.content.endswith(": Not verified."), "the line to give the verdict, not the claim"
    )
    assert world.executions(second) == 1
    assert re.findall(
        r"\d\d:\d\d: (.*?\.(?: [TB].*?\.)?)", await world.cron(f"history {number}", channel)
    ) == [
        "Not verified.",
        "Skipped. The run before was still at work.",
        "Stopped. By the schedule's next run.",
    ]


async def test_three_failures_in_a_row_pause_it_and_tell_the_owner(world, channel):
    number = await add(world, channel, Failing("Well again.", 400, 400, 400), user="UBOB")
    for times in (1, 2, 3):
        await fire(world, number, *["failed"] * times)

    await world.slack.wait_for_message(world.slack.dm("UBOB"), "failed 3 times in a row, so I paused it")
    assert "Paused: it failed 3 times" in await world.cron("list", channel)
    assert "Only its owner" in await world.cron(f"resume {number}", channel, user="UCAROL")
    assert "Next: " in await world.cron(f"resume {number}", channel, user="UBOB")
    assert "has started" in await world.cron(f"run {number}", channel, user="UBOB")
    await world.slack.wait_for_message(channel, "Well again.")
    assert "no schedule" in await world.cron(f"pause {number}", "CGENERAL", user="UCAROL")
    assert "is deleted" in await world.cron(f"delete {number}", channel, user="UBOB")


async def test_the_owners_rights_are_checked_at_each_firing(world, channel):
    number = await add(world, channel, "Never.", user="UDAN")
    world.slack.add_group("SDEVS", ["UALICE", "UBOB", "UCAROL"])
    await fire(world, number, "refused")

    await world.slack.wait_for_message(world.slack.dm("UDAN"), "aren't among the users of shop")
    assert world.slack.messages(channel) == []
    assert "its owner was: “You aren't among" in await world.cron(f"history {number}", channel)


async def test_a_schedule_carries_an_approvers_grants_for_its_own_run_only(world, channel):
    assert "needs an approver" in await world.cron(
        "add @daily allow=bash:touch touch it", channel, user="UBOB"
    )
    touch = call("bash", command="touch /tmp/made")
    await fire(world, await add(world, channel, touch, "Touched.", options="allow=bash:touch"), "done")

    root = await world.slack.wait_for_message(channel, "Touched.")
    await world.reply(root, touch, user="UBOB")
    await world.card(root)


async def test_whoever_replies_to_a_scheduled_run_gets_none_of_its_grants(world, channel):
    number = await add(world, channel, COUNT, options="allow=bash:touch")
    await fire(world, number, "started")
    root = await world.slack.wait_for_message(channel, "waiting for a person")
    await world.card(root)
    await world.reply(root, call("bash", command="touch mine"), user="UBOB")

    await world.card(root, "touch mine")


async def test_a_firing_that_cannot_post_tells_its_owner_and_counts_as_a_failure(world, channel):
    number = await add(world, channel, "Unheard news.", user="UCAROL")
    world.slack.fail("chat.postMessage", "not_in_channel", when=lambda args: args["channel"] == channel)
    await fire(world, number, "unposted")

    await world.slack.wait_for_message(world.slack.dm("UCAROL"), "Unheard news.")
    assert world.query("select failures from schedules where id = ?", number) == [(1,)]


async def test_a_project_can_deny_rather_than_wait_in_a_scheduled_run(world, channel):
    number = await add(world, channel, COUNT, "Went without.", options="project=nightly")
    await fire(world, number, "done")

    root = await world.slack.wait_for_message(channel, "Went without.")
    assert [event["outcome"] for event in world.events(root, "call_finished")] == ["denied"]
    assert world.events(root, "wait_opened") == []


async def test_a_night_job_publishes_with_nobody_awake_and_then_cannot_stay_silent(world, channel):
    number = await add(
        world, channel, call("publish", path="rates.py"), "NOTHING_TO_REPORT", options="allow=publish"
    )
    await fire(world, number, "done")

    root = await world.slack.wait_for_message(channel, "done.")
    assert [file.name for message in world.slack.replies(root) for file in message.files] == ["rates.py"]


async def test_plain_words_make_a_schedule_through_a_card(world, channel):
    job = world.script(call("bash", command="touch /tmp/once"), "Ran once.")
    step = call("schedule", prompt=job, at="tomorrow 15:00", allow=["bash:touch"])
    root = await world.ask(step, call("schedule", action="list"), "Set up.", user="UBOB", channel=channel)
    card = await world.card(root, "Without asking, it may use: bash:touch")
    await world.slack.click(card, "Approve", user="UCAROL")

    assert ", 15:00" in (await world.slack.wait_for(root, "Scheduled. Once (UTC)")).content
    await world.finished(root)
    assert job in world.results(root)[1]
    [(number,)] = world.query("select id from schedules where channel = ?", channel)
    world.query(
        "update schedules set definition = json_set(definition, '$.timing.once_at', ?) where id = ?",
        time.time(),
        number,
    )
    await fire(world, number, "done")
    await world.slack.wait_for_message(channel, "Ran once.")
    assert "No time left" in await world.cron("list", channel)


async def test_downtime_gives_one_late_run_or_a_recorded_miss_and_a_restart_gives_none(world, channel):
    def daily_at(seconds_ago, zone="UTC"):
        moment = datetime.fromtimestamp(time.time() - seconds_ago, ZoneInfo(zone))
        settings = {
            "cron": f"{moment.minute} {moment.hour} * * *",
            "timezone": zone,
            "channel": channel,
            "project": "shop",
        }
        return settings | {"prompt": world.script(f"From {seconds_ago}.")}, moment.replace(
            second=0, microsecond=0
        )

    wanted = {
        "late": daily_at(120),
        "missed": daily_at(11 * 3600),
        "tonight": daily_at(-228 * 60, "America/Sao_Paulo"),
    }
    await world.service.kill()
    world.service.config["schedules"] = {name: settings for name, (settings, _) in wanted.items()}
    await world.start()
    await world.service.kill()
    numbers = dict(world.query("select name, id from schedules where name is not null"))
    for name in ("late", "missed"):
        world.query("update schedules set due_at = ? where name = ?", wanted[name][1].timestamp(), name)
    await world.start()
    await world.slack.wait_for_message(channel, "From 120.")
    await world.crash()

    for action in ("delete {}", "edit {} Other."):
        assert "config defines this one" in await world.cron(action.format(numbers["late"]), channel)
    await until(lambda: outcomes(world, numbers["late"]) == ["done"])
    assert [outcomes(world, numbers[name]) for name in ("missed", "tonight")] == [["missed"], []]
    [(due_at,)] = world.query("select due_at from schedules where name = 'tonight'")
    assert datetime.fromtimestamp(due_at, UTC) == wanted["tonight"][1]
    assert len(world.slack.messages(channel)) == 1


async def test_a_schedule_that_keeps_spending_its_whole_budget_pauses(world, channel):
    number = await add(
        world, channel, call("read", path="notes.txt"), "Never said.", options="project=thrifty"
    )
    for failures in range(3):
        await fire(world, number, *["failed"] * failures, "started")
        await until(
            lambda: world.query("select 1 from runs where project = 'thrifty' and status = 'waiting'")
        )
    await fire(world, number, "failed", "failed", "failed", "refused")

    listed = await world.cron("list", channel)
    assert "Paused: it failed 3 times in a row, and its last run reached its budget of 1 step" in listed
    assert "Out of budget. It reached its budget of 1 step" in await world.cron(f"history {number}", channel)
    assert world.query("select count(*) from runs where project = 'thrifty'") == [(3,)]
    await world.slack.wait_for_message(world.slack.dm("UALICE"), "Its last run reached")


def stored(world, number):
    [(owner, definition)] = world.query("select owner, definition from schedules where id = ?", number)
    return owner, definition if isinstance(definition, dict) else json.loads(definition)


async def test_an_edit_keeps_grants_only_for_its_owner_and_the_same_request(world, channel):
    slack, touch = world.slack, call("bash", command="touch /tmp/made")
    slack.add_channel("GELSEWHERE", "elsewhere", True, members=["UBOB"])
    thinking = Hold(touch)
    number = await add(world, channel, thinking, "As first asked.", options="allow=bash:touch")
    edit = f"edit {number}"

    assert "Only its owner" in await world.cron(f"{edit} Do mine.", channel, user="UCAROL")
    assert "Put a new time in quotes" in await world.cron(f"{edit} every day at 9", channel)
    assert "both you and I are in" in await world.cron(f"{edit} channel=#elsewhere", channel)
    assert "“every day at 09:00 Asia/Kolkata”" in await world.cron('preview "9am" timezone=IST', channel)
    answer = await world.cron(f'{edit} "every 29 feb at 9am" timezone=UTC+2', channel)
    assert "09:00 on February 29 (UTC+2)" in answer and "it may use: bash:touch" in answer

    # A run that has begun goes on as it was asked and approved.
    make_due(world, number)
    await thinking.reached()
    await slack.slash(f"cron {edit} {world.script(touch, 'Never said.')}", channel=channel)
    await slack.wait_for_ephemeral("UALICE", "bash:touch again, because that was approved for the old")
    thinking.release()
    await slack.wait_for_message(channel, "As first asked.")
    await fire(world, number, "done", "started")
    waiting = await slack.wait_for_message(channel, "waiting for a person")
    await world.card(waiting, "touch /tmp/made")
    await world.cron(f"history {number}", channel, user="UBOB")
    history = slack.ephemerals("UBOB")[-1]
    assert "Waiting for approval." in history.content
    assert waiting.ts.replace(".", "") in str(history.blocks)

    await world.cron(f"{edit} allow=bash:touch", channel)
    assert "other than its owner" in await world.cron(f"{edit} timezone=Tokyo", channel, user="UROOT")
    assert (stored(world, number)[0], stored(world, number)[1]["grants"]) == ("UALICE", [])
    assert "rights and the budget of Root" in await world.cron(f"{edit} Say hush.", channel, user="UROOT")
    assert stored(world, number)[0] == "UROOT"
    await slack.wait_for_message(slack.dm("UALICE"), "edited by Root, who changed its request and owner")

    await world.cron(f"delete {number}", channel, user="UROOT")
    _, output, _ = await world.service.run("audit", "--project", "shop")
    edits = [each for each in map(json.loads, output.splitlines()) if each.get("schedule") == number]
    assert [(each["actor"]["id"], *each["changes"]) for each in edits] == [
        ("UALICE", "time", "zone"),
        ("UALICE", "request", "grants"),
        ("UALICE", "grants"),
        ("UROOT", "zone", "grants"),
        ("UROOT", "request", "owner"),
    ]
    assert "hush" not in str(edits)


async def test_the_agents_edit_needs_a_card_that_another_edit_makes_void(world, channel):
    number = await add(world, channel, "Old.", user="UBOB")
    step = call("schedule", action="edit", id=number, at="every 29 feb 5pm", allow=["bash:touch"])
    root = await world.ask(
        step, step, call("schedule", action="history", id=number), "Set.", user="UBOB", channel=channel
    )
    first = await world.card(root, "At 17:00 on February 29")
    await world.cron(f"edit {number} Slipped in.", channel, user="UBOB")
    await world.slack.click(first, "Approve", user="UCAROL")
    await world.slack.click(await world.card(root, "Slipped in."), "Approve", user="UCAROL")
    await world.slack.wait_for(root, f"Schedule {number} is changed. At 17:00")
    await world.finished(root)

    assert "it may use: bash:touch" in world.results(root)[2]
    assert stored(world, number)[1]["granted_by"]["id"] == "UCAROL"
    assert "it may use" in await world.cron(f'edit {number} "every 29 feb 6pm"', channel, user="UBOB")
    assert "more often than was approved" in await world.cron(f'edit {number} "hourly"', channel, user="UBOB")

    move = call("schedule", action="edit", id=number, channel="#general")
    await world.reply(root, move, call("schedule", action="history", id=number), "Moved.", user="UBOB")
    await world.slack.click(await world.card(root, "could show outsiders"), "Approve", user="UCAROL")
    await world.slack.wait_for(root, "Moved.")
    assert "belongs to another place" in world.events(root, "call_finished")[-1]["text"]
    await world.cron(f"delete {number}", "CGENERAL", user="UBOB")


async def test_an_edit_in_a_run_that_another_steered_ends_grants_and_one_that_is_overtaken_says_so(
    world, channel
):
    slack, number = world.slack, await add(world, channel, "Old.", options="allow=bash:touch")
    await world.card(root := await world.ask(COUNT, channel=channel))
    edits = [call("schedule", action="edit", id=number, at=f"every 29 feb {hour}pm") for hour in (5, 6)]
    await slack.mention(world.script(*edits, "Over."), thread=root, user="UBOB")
    await slack.click(await world.card(root, "someone other than its owner"), "Approve", user="UCAROL")
    second = await world.card(root, "At 18:00")
    assert stored(world, number)[1]["grants"] == []
    if world.postgres:
        return

    # Another edit lands once the call has been checked.
    world.query(
        "create trigger overtake after insert on events when new.kind = 'call_started' "
        f"begin update schedules set revision = 99 where id = {number}; end"
    )
    await slack.click(second, "Approve", user="UCAROL")
    await slack.wait_for(root, "Over.")
    world.query("drop trigger overtake")
    await slack.wait_for(root, "so nothing was saved")
    assert stored(world, number)[1]["timing"]["cron"] == "0 17 29 2 *"
    assert "not changed after all" in world.model.requests[-1].user_texts[-1]


async def test_the_api_edits_once_at_a_time_and_pages_through_what_the_token_may_see(world, channel):
    ci, other = Client(world, "ci"), Client(world, "other")
    world.slack.add_channel("GAPI", "api", True, members=["UALICE"])
    allow_colleagues(world, "GAPI", "shop")
    asked = await ci.post("/v1/schedules/preview", cron="every day at 5", timezone="PST")
    assert [(each["cron"], each["timezone"]) for each in asked["readings"]] == [
        (f"0 {hour} * * *", "America/Los_Angeles") for hour in (5, 17)
    ]
    made = await ci.post(
        "/v1/schedules", cron=NEVER, timezone="EST", channel="GAPI", prompt=world.script("Hush.")
    )
    number, path = made["id"], f"/v1/schedules/{made['id']}"
    await fire(world, number, "done")

    async def patch(client=ci, **body):
        return await client.send("PATCH", path, body)

    moved = (await patch(channel=channel)).json
    assert (moved["channel"], moved["timezone"], moved["next_at"]) == (channel, "EST", made["next_at"])
    both = await asyncio.gather(*(patch(prompt=world.script(it), revision=2) for it in ("Open.", "Open!")))
    assert sorted(each.status for each in both) == [200, 409]
    refused = [await patch(other, prompt="Mine."), await patch(allow=["edit"]), await patch(cron="at 5")]
    assert [each.problem[0] for each in refused] == [403, 403, 400]
    await fire(world, number, "done", "done")
    await world.slack.wait_for_message(channel, "Open")

    newest = await other.get(f"{path}/firings?limit=1")
    oldest = await other.get(f"{path}/firings?limit=1&after={newest['next']}")
    assert (await other.get(f"/v1/runs/{newest['items'][0]['run_id']}"))["answer"].startswith("Open")
    assert [(each["run_id"], each["detail"]) for each in oldest["items"]] == [
        (None, "Its session isn't yours to see.")
    ]
    assert oldest["next"] is None and (await ci.get(f"{path}/firings"))["items"][1]["run_id"]
    assert (await patch(channel=None)).json["channel"] is None
