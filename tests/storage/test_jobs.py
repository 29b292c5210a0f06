import asyncio
import logging
import threading
import time
from contextlib import closing

import pytest
import sqlalchemy as sa

from storage.jobs import Jobs
from tests.support import until

pytestmark = pytest.mark.parametrize("url", ["sqlite"], indirect=True)


async def enqueue_from_elsewhere(database, session_id):
    with closing(Jobs(database)) as idle:
        await database.write(lambda tx: idle.enqueue(tx, session_id))


async def statuses(database):
    return await database.read(
        lambda tx: tx.execute(sa.text("select status from workflow_status")).scalars().all()
    )


async def test_each_job_is_done_once_and_a_nodes_own_needs_no_delivery(database):
    jobs, advanced = Jobs(database), []

    async def advance(session_id):
        advanced.append(session_id)

    async def all_are_delivered():
        return await statuses(database) == ["SUCCESS"] * 2

    await jobs.start(advance)
    try:
        await database.write(lambda tx: jobs.enqueue(tx, "ses_1"))
        await asyncio.sleep(0)
        at_the_commit = list(advanced)
        await enqueue_from_elsewhere(database, "ses_1")
        await until(all_are_delivered)
    finally:
        await jobs.stop()

    assert (at_the_commit, advanced) == (["ses_1"], ["ses_1", "ses_1"])


async def test_a_job_that_is_taken_during_a_stop_holds_nothing_up_and_logs_nothing(database, url, caplog):
    jobs, engine = Jobs(database), sa.create_engine(url, poolclass=sa.NullPool)
    await jobs.start(lambda _: asyncio.sleep(0))
    logging.getLogger("dbos").addHandler(caplog.handler)
    await enqueue_from_elsewhere(database, "ses_1")

    def block_the_loop_until_it_is_taken():
        with engine.connect() as connection:
            while connection.scalar(sa.text("select status from workflow_status")) == "ENQUEUED":
                connection.rollback()
                time.sleep(0.01)

    block_the_loop_until_it_is_taken()
    await jobs.stop()
    logging.getLogger("dbos").removeHandler(caplog.handler)

    assert caplog.messages == []
    assert [each.name for each in threading.enumerate() if each.name.startswith("queue-worker")] == []
