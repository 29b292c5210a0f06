"""Schedules. Time passes by moving a schedule's due time in the database."""

import itertools
import re
import time
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
import pytest_asyncio

from tests.e2e.world import COUNT, allow_colleagues, open_world
from tests.standins.model import Failing, Hold, call
from tests.support import until

pytestmark = pytest.mark.asyncio(loop_scope="module")

PROJECTS = {
    "shop": {"mode": "edit", "users": ["SDEVS"], "approvers": ["UALICE", "UCAROL"]},
    "nightly": {"mode": "edit", "users": ["UALICE"], "unattended": "deny"},
    "ruled": {"users": ["UALICE"], "rules": [{"tool": "schedule", "action": "deny"}]},
    "thrifty": {"users": ["UALICE"], "budget": {"steps": 1}},
}
NEVER = "0 0 29 2 *"
_serial = itertools.count(1)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def world(tmp_path_factory):
    async with open_world(tmp_path_factory.mktemp("schedules"), projects=PROJECTS, started=False) as world:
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


async def cron(world, text, channel, user="UALICE"):
    await world.slack.slash(f"cron {text}", user=user, channel=channel)
    await world.settle()
    return world.slack.ephemerals(user)[-1].content


async def add(world, channel, *steps, options="", user="UALICE"):
    """A schedule that is due only when a test says so."""
    answer = await cron(world, f'add "{NEVER}" {options} {world.script(*steps)}', channel, user)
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


async def test_the_confirmation_gives_the_schedule_in_words_and_three_times_in_the_persons_zone(
    world, channel
):
    answer = await cron(world, "add “0 21 * * 1–5” Summarise <yesterday's> commits", channel)

    assert (
        "At 21:00 on Monday through Friday (America/Sao_Paulo), in shop: Summarise <yesterday's> commits"
        in answer
    )
    assert len(re.findall(r"(Mon|Tue|Wed|Thu|Fri) \d\d \w+ \d{4}, 21:00", answer)) == 3
    assert "Paused: by Alice" in await cron(
        world, f"pause {re.match(r'Schedule (.*?) ', answer)[1]}", channel
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('add "* * * * *" spam', "at least 5 minutes apart"),
        ('add "0 25 * * *" late', "bad hour"),
        ("add @daily", "Write it like this"),
        ("add @daily timezone=Mars/Base dig", "no time zone"),
        ("add @daily allow=root dig", "can't be allowed “root”"),
        ("add  @daily tz=UTC dig", "no other options"),
        ("add 0 0 9 * * 1-5 dig", "five fields"),
        ("add @daily project=ruled dig", "the rule for the schedule tool denies it"),
        ("delete  999", "no schedule 999"),
    ],
)
async def test_bad_schedules_are_refused_with_the_cause(world, channel, text, cause):
    assert cause in await cron(world, text, channel)


async def test_a_firing_posts_one_line_in_its_channel_and_a_reply_continues_it(world, channel):
    slack, report = (
        world.slack,
        "\n".join(["Three things are outdated.", *(f"- item {n}" for n in range(200))]),
    )
    number = await add(world, channel, report)
    await world.finished(await world.ask("Chatting.", channel=channel))
    make_due(world, number)
    await cron(world, "list", channel)

    root = await slack.wait_for_message(channel, "Three things are outdated.")
    await slack.wait_for(root, "item 199")
    assert (root.thread_ts, root.content.count("\n"), len(slack.messages(channel))) == (None, 0, 1)
    reply = await world.reply(root, "Fixed the second.", user="UBOB")
    await world.finished(reply)
    assert "item 1" in world.requests(reply)[0].messages[-2].text
    assert "Three things are outdated." in root.content
    await until(lambda: outcomes(world, number) == ["done"])
    await slack.open_home()
    await slack.wait_for_home("UALICE", "Last: done")


async def test_a_run_with_nothing_to_report_posts_nothing(world, channel):
    number = await add(world, channel, "NOTHING_TO_REPORT")
    await fire(world, number, "silent")

    assert world.slack.messages(channel) == []
    assert "Last: nothing to report" in await cron(world, "list", channel)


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


async def test_three_failures_in_a_row_pause_it_and_tell_the_owner(world, channel):
    number = await add(world, channel, Failing("Well again.", 400, 400, 400), user="UBOB")
    for times in (1, 2, 3):
        await fire(world, number, *["failed"] * times)

    await world.slack.wait_for_message(world.slack.dm("UBOB"), "failed 3 times in a row, so I paused it")
    assert "Paused: it failed 3 times" in await cron(world, "list", channel)
    assert "Only its owner" in await cron(world, f"resume {number}", channel, user="UCAROL")
    assert "Next: " in await cron(world, f"resume {number}", channel, user="UBOB")
    assert "has started" in await cron(world, f"run {number}", channel, user="UBOB")
    await world.slack.wait_for_message(channel, "Well again.")
    assert "no schedule" in await cron(world, f"pause {number}", "CGENERAL", user="UCAROL")
    assert "is deleted" in await cron(world, f"delete {number}", channel, user="UBOB")


async def test_the_owners_rights_are_checked_at_each_firing(world, channel):
    number = await add(world, channel, "Never.", user="UDAN")
    world.slack.add_group("SDEVS", ["UALICE", "UBOB", "UCAROL"])
    await fire(world, number, "refused")

    await world.slack.wait_for_message(world.slack.dm("UDAN"), "aren't among the users of shop")
    assert world.slack.messages(channel) == []


async def test_a_schedule_carries_an_approvers_grants_for_its_own_run_only(world, channel):
    assert "needs an approver" in await cron(
        world, "add @daily allow=bash:touch touch it", channel, user="UBOB"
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
    assert "No time left" in await cron(world, "list", channel)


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

    assert "config defines this one" in await cron(world, f"delete {numbers['late']}", channel)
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
    await fire(world, number, "failed", "failed", "failed")

    listed = await cron(world, "list", channel)
    assert "Paused: it failed 3 times in a row, and its last run reached its budget of 1 step" in listed
    assert world.query("select count(*) from runs where project = 'thrifty'") == [(3,)]
    assert world.query(
        "select status from chat_outbox where cast(payload as text) like ?", "%Its last run reached%"
    ) == [("done",)]
