"""What a schedule's rows do at the edges: an edit in a race, long downtime, forgetting and old age."""

from types import SimpleNamespace

from core.config.schedules import Timing
from core.config.settings import Limits
from core.policy.actors import Actor, ActorKind
from core.schedules import history
from core.schedules.definition import ScheduleDefinition
from core.schedules.firing import MOST_MISSES_RECORDED, Firings
from core.schedules.schedules import Schedules
from core.sessions import log
from core.sessions.events import CallFinished, Outcome
from storage.automation import schedules
from storage.automation.schedules import FiringOutcome
from storage.automation.tables import firings, schedule_edits
from storage.erasing import copies
from storage.upkeep import retention
from storage.visibility import Visibility
from storage.work import runs, sessions

ADA = Actor(id="client:ada", name="Ada", standing=ActorKind.CLIENT)
ADMIN = Visibility("UROOT", ("shop",), (), True, True, ("shop",))
DAY = 86400


def create(tx, due_at, cron="0 0 1 * *"):
    wanted = ScheduleDefinition(
        project="shop", channel=None, prompt="Go.", timing=Timing("UTC", cron), owner=ADA
    )
    definition = wanted.model_dump(mode="json")
    return schedules.create(tx, project="shop", owner=ADA.id, definition=definition, due_at=due_at)


async def test_a_firing_that_read_the_schedule_before_an_edit_cannot_claim_it(database):
    def race(tx):
        read = create(tx, tx.now)
        edited = schedules.update(tx, read.id, definition=read.definition | {"prompt": "Stop."})
        return schedules.claim(tx, read, None), schedules.claim(tx, edited, None)

    assert await database.write(race) == (False, True)


async def test_each_time_that_was_missed_is_listed_up_to_a_limit(database):
    governance = SimpleNamespace(
        settings=SimpleNamespace(limits=Limits(schedule_grace="1s")),
        identities=SimpleNamespace(current=lambda actor: actor),
    )
    conversation = SimpleNamespace(disk_is_low=lambda: False, governance=governance)
    stored = await database.write(lambda tx: create(tx, tx.now - 3000 * DAY))
    await Firings(database, Schedules(governance, None, (), None), conversation).tick()

    missed = await database.read(lambda tx: history.latest(tx, stored.id, ADMIN, 1000))
    assert [each.headline for each in missed] == ["Missed"] * (MOST_MISSES_RECORDED + 1)
    assert ["aren't listed" in each.detail for each in missed[:2]] == [True, False]


async def test_forgetting_follows_an_edit_and_leaves_the_firing_on_record(database):
    def story(tx):
        stored, session = create(tx, None), sessions.create(tx, "shop", "schedule:old", "Go.")
        schedules.record(tx, stored.id, 1, FiringOutcome.STARTED, runs.create(tx, session, [], 0).id)
        return schedules.update(tx, stored.id, owner="UROOT"), session.id

    def edit_by_a_call(tx):
        log.append(tx, session_id, None, CallFinished(call_id="call_1", outcome=Outcome.OK, text=""))
        schedules.record_edit(tx, stored, {}, {"request": {}})

    def forget(tx):
        assert [copies.started_by(tx, [each]) for each in (ADA.id, "UROOT")] == [[session_id], []]
        assert "schedules" in [each.table for each in copies.of_sessions(tx, [session_id])]
        copies.take_session(tx, session_id, "")
        return history.last(tx, stored.id, ADMIN).in_words

    stored, session_id = await database.write(story)
    await database.write(edit_by_a_call)

    assert await database.write(forget) == "Stopped. Its session has been deleted."


async def test_old_firings_and_edits_are_pruned(database):
    def prune(tx):
        stored = create(tx, tx.now)
        for days in (1, 40):
            stored = schedules.update(tx, stored.id, definition={})
            schedules.record(tx, stored.id, tx.now - days * DAY, FiringOutcome.MISSED)
            schedules.record_edit(tx, stored, {}, {})
        tx.execute(schedule_edits.update().where(schedule_edits.c.revision == 3).values(edited_at=1))
        retention.prune_rows(tx, 30 * DAY, dry_run=False)
        return [len(tx.execute(each.select()).all()) for each in (firings, schedule_edits)]

    assert await database.write(prune) == [1, 1]
