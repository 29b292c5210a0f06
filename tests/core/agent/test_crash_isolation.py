"""A request that crashes the service takes no other request with it."""

import asyncio

import pytest

from bot.config import validate
from core.agent.claims import CrashIsolation
from core.sessions.lifecycle import SERVICE, Lifecycle
from storage.cluster.jobs import Jobs
from storage.database import Database
from storage.work import runs, sessions
from storage.work.runs import RunStatus


@pytest.fixture
async def database(tmp_path):
    database = Database(f"sqlite:///{tmp_path / 'test.db'}")
    await database.migrate()
    yield database
    await database.close()


def running(tx):
    session = sessions.create(tx, "shop", "UALICE", "A title")
    run = runs.create(tx, session, [SERVICE.model_dump(mode="json")], heard_seq=0)
    return runs.update(tx, run.id, status=RunStatus.RUNNING)


async def one_life(database, lifecycle, poison, others):
    """The poison ends the process, before any run that is at work beside it has got anywhere."""
    at_work = set()
    isolation = CrashIsolation(database, lifecycle, at_work)

    async def work(run):
        if held := await isolation.claim(run.session_id):
            at_work.add(run.session_id)
        return held

    guilty, *rest = (asyncio.create_task(work(run)) for run in (poison, *others))
    if not await guilty:
        await rest[0]
    for task in rest:
        task.cancel()
    await asyncio.wait(rest)


async def test_runs_that_crash_together_take_turns_and_only_the_guilty_one_is_set_aside(database, tmp_path):
    poison, *others = [await database.write(running) for _ in range(3)]
    for run in (poison, *others):
        await database.write(lambda tx, run=run: runs.update(tx, run.id, claims=2))
    seen = []
    lifecycle = Lifecycle(validate({}, tmp_path, "test"), Jobs(database))
    for _ in range(7):
        await one_life(database, lifecycle, poison, others)
        now = await database.read(lambda tx: [runs.get(tx, run.id) for run in (poison, *others)])
        seen.append([run.status if run.ended_at else run.claims for run in now])

    assert seen == [*([claims, 2, 2] for claims in (3, 4, 5, 6, 7, 8)), ["failed", 3, 2]]


async def test_progress_ends_a_turn(database, tmp_path):
    first, second = [await database.write(running) for _ in range(2)]
    for run in (first, second):
        await database.write(lambda tx, run=run: runs.update(tx, run.id, claims=2))
    isolation = CrashIsolation(
        database, Lifecycle(validate({}, tmp_path, "test"), Jobs(database)), {first.session_id}
    )
    await isolation.claim(first.session_id)
    waiting = asyncio.create_task(isolation.claim(second.session_id))
    await database.write(lambda tx: runs.update(tx, first.id, claims=1))

    assert (await asyncio.wait_for(waiting, 15)).run_id == second.id


async def test_a_job_that_outlives_its_session_claims_nothing(database, tmp_path):
    isolation = CrashIsolation(database, Lifecycle(validate({}, tmp_path, "test"), Jobs(database)), ())

    assert await isolation.claim("ses_deleted") is None
