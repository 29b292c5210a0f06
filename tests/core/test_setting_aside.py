"""A schedule, a wait or a run that can't be read is set aside, and those behind it go on."""

from types import SimpleNamespace

import pytest
import sqlalchemy as sa
from structlog.testing import capture_logs

from bot.api.webhooks import WebhookFollower
from bot.config import validate
from core.agent.workers import Workers
from core.config.hooks import WebhookSettings
from core.policy.actors import Actor
from core.schedules.firing import Firings
from core.schedules.schedules import Schedules
from core.sessions.events import RunEnded
from core.sessions.lifecycle import Lifecycle
from core.sessions.model_waits import ModelWaits
from core.sessions.needs import Question
from core.sessions.verbs.decisions import Decisions
from core.setting_aside import MOST_FAILURES, Attempts
from storage.automation import schedules, webhooks
from storage.cluster.jobs import Jobs
from storage.database import Unreachable
from storage.work import events, run_facts, runs, sessions
from tests.bot.api.test_integrations import WEBHOOK

ALICE = Actor(id="UALICE", name="Alice")
ROUNDS = range(MOST_FAILURES + 1)


@pytest.fixture(autouse=True)
def no_tracebacks():
    """Drawing them would take most of these tests' time."""
    with capture_logs():
        yield


@pytest.fixture
def lifecycle(database, tmp_path):
    settings = validate({"projects": {"shop": {"repo": str(tmp_path)}}}, tmp_path, "test")
    return Lifecycle(settings, Jobs(database))


def start(tx, lifecycle):
    return lifecycle.open(tx, sessions.create(tx, "shop", ALICE.id, "A task", private=False).id, [ALICE])


def last_words(tx, run):
    return RunEnded.model_validate_json(run_facts.last_event(tx, run, "run_ended").data).text


async def test_an_outage_counts_against_nobody(database):
    attempts = Attempts(database)

    async def work():
        raise Unreachable(None, None, OSError())

    for _ in range(2 * MOST_FAILURES):
        with pytest.raises(Unreachable):
            await attempts.make("row", work, set_aside=None)


async def test_a_wait_that_cannot_expire_ends_its_run_and_holds_up_no_other(database, lifecycle):
    def park(tx):
        both = [start(tx, lifecycle) for _ in range(2)]
        for run in both:
            lifecycle.park(tx, run, Question(call_id="call_1", text="Which?"))
        tx.execute(sa.text("update waits set due_at = 1, expires_at = 1"))
        tx.execute(sa.text("update waits set need = '{}', due_at = 0 where run_id = :run"), run=both[0].id)
        return both

    damaged, sound = await database.write(park)
    agent = SimpleNamespace(model_waits=ModelWaits(None, lifecycle))
    workers = Workers(database, lifecycle, Decisions(None, lifecycle, None), agent, None)
    await workers.sweep()
    assert (await database.read(lambda tx: runs.get(tx, sound.id))).status == "running"
    for _ in range(MOST_FAILURES):
        await workers.sweep()

    assert "I set this request aside" in await database.read(lambda tx: last_words(tx, damaged))


async def test_a_run_whose_log_cannot_be_read_ends_all_the_same(database, lifecycle):
    def damage(tx):
        run = runs.update(tx, start(tx, lifecycle).id, claims=MOST_FAILURES)
        events.append(tx, run.session_id, run.id, "noticed", "{half")
        return run

    run, workers = await database.write(damage), Workers(database, lifecycle, None, None, None)
    for _ in ROUNDS:
        await workers.advance(run.session_id)

    assert "I set this request aside" in await database.read(lambda tx: last_words(tx, run))


async def test_a_schedule_that_cannot_be_read_is_paused_and_its_owner_told(database):
    told = []
    stored = await database.write(
        lambda tx: schedules.create(tx, project="shop", owner=ALICE.id, definition={}, due_at=1)
    )
    chat = SimpleNamespace(tell_owner=lambda _tx, _stored, what: told.append(what))
    firings = Firings(database, Schedules(None, None, (), chat), SimpleNamespace(disk_is_low=lambda: False))
    for _ in ROUNDS:
        await firings.tick()

    assert (await database.read(lambda tx: schedules.find(tx, stored.id))).paused
    assert [each.startswith("kept failing to start") for each in told] == [True]


async def test_a_webhook_that_cannot_be_stored_holds_up_no_other(database, lifecycle):
    endpoint = WebhookSettings(**WEBHOOK)

    def end_two(tx):
        webhooks.adopt(tx, [endpoint.key])
        refuse = "when new.body like '%Poison%' begin select raise(abort, 'too large'); end"
        tx.execute(sa.text(f"create trigger refuse before insert on webhook_messages {refuse}"))
        for answer in ("Poison.", "Sound."):
            lifecycle.end(tx, start(tx, lifecycle).id, runs.RunStatus.DONE, answer)

    await database.write(end_two)
    follower = WebhookFollower(database, [endpoint])
    await follower.catch_up()
    assert "Sound." in (await database.read(lambda tx: webhooks.soonest(tx, endpoint.key))).body
    for _ in range(MOST_FAILURES):
        await follower.catch_up()

    assert await database.read(lambda tx: webhooks.behind(tx, 1)) == []
