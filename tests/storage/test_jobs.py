import asyncio
import logging
import threading
import time
from contextlib import closing

import pytest
import sqlalchemy as sa

from storage.cluster.job_queues import JobQueues
from storage.cluster.jobs import Jobs
from storage.work import sessions
from tests.support import until

on_postgres = pytest.mark.parametrize("url", ["postgres"], indirect=True)


async def test_a_nodes_own_job_starts_only_if_its_transaction_commits(database):
    jobs, advanced = Jobs(database), asyncio.Queue()

    def fail(tx):
        jobs.enqueue(tx, "ses_failed")
        raise ValueError("no")

    await jobs.start(advanced.put)
    with pytest.raises(ValueError, match="no"):
        await database.write(fail)
    await database.write(lambda tx: jobs.enqueue(tx, "ses_committed"))

    assert await advanced.get() == "ses_committed"


@on_postgres
async def test_a_job_from_another_process_is_delivered_and_later_pruned(database):
    jobs, advanced = Jobs(database, "node_1"), asyncio.Queue()
    session = await database.write(lambda tx: sessions.create(tx, "shop", "UALICE", "A title"))
    await jobs.start(advanced.put)
    try:
        with closing(Jobs(database, "node_1")) as command:
            await database.write(lambda tx: command.enqueue(tx, session.id))

        assert await advanced.get() == session.id
        assert await until(lambda: jobs.queues.prune(0, dry_run=True)) == 1
        assert await jobs.queues.prune(3600, dry_run=False) == 0
        assert [await jobs.queues.prune(0, dry_run=False) for _ in range(2)] == [1, 0]
    finally:
        await jobs.stop()


@on_postgres
async def test_a_job_that_is_taken_during_a_stop_holds_nothing_up_and_logs_nothing(database, caplog):
    queues, engine = JobQueues(database, "node_1"), sa.create_engine(database.url, poolclass=sa.NullPool)
    await queues.start(lambda _: asyncio.sleep(0))
    logging.getLogger("dbos").addHandler(caplog.handler)
    await database.write(lambda tx: queues.send(tx, "node_1", "ses_1"))

    def block_the_loop_until_it_is_taken():
        with engine.connect() as connection:
            while connection.scalar(sa.text("select status from dbos.workflow_status")) == "ENQUEUED":
                connection.rollback()
                time.sleep(0.01)

    block_the_loop_until_it_is_taken()
    await queues.stop()
    logging.getLogger("dbos").removeHandler(caplog.handler)

    assert caplog.messages == []
    assert [each.name for each in threading.enumerate() if each.name.startswith("queue-worker")] == []
