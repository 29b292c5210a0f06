"""Carries jobs from one node to another, through DBOS. Each node has a queue of its own."""

import asyncio
import logging
import sys
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, EnqueueOptions, WorkflowSerializationFormat

from storage.cluster.jobs import THREADS
from storage.database import Database, Topic, Transaction

APPLICATION = "threadsmith"
QUEUE = "runs"
JOB = "advance"
# DBOS strands the jobs of any other version, so this never changes with the code.
VERSION = "advance-v1"
CONNECTIONS = 8
# The queue is woken at each commit and after each job. If a signal is lost, the sweep starts the run.
POLL_SECONDS = 30
STOP_SECONDS = 2
PRUNE_BATCH = 5000
FINISHED = ["SUCCESS", "ERROR", "CANCELLED", "MAX_RECOVERY_ATTEMPTS_EXCEEDED"]


class JobQueues:
    def __init__(self, database: Database, node_id: str) -> None:
        self._node_id = node_id
        self._queue = _queue_of(node_id)
        self._url = database.url
        self._client = DBOSClient(
            system_database_url=database.url,
            application_name=APPLICATION,
            lazy=True,
            retry_connection_errors=False,
        )
        self._is_running = False
        self._delivering: set[asyncio.Task[Any]] = set()
        database.listen(Topic.JOBS, self._wake)

    async def start(self, advance: Callable[[str], Awaitable[None]]) -> None:
        DBOS(
            config={
                "name": APPLICATION,
                "system_database_url": self._url,
                "executor_id": self._node_id,
                "application_version": VERSION,
                "enable_otlp": False,
                "log_level": "WARNING",
                "max_executor_threads": THREADS,
                "sys_db_pool_size": CONNECTIONS,
            }
        )

        @DBOS.workflow(name=JOB, serialization_type=WorkflowSerializationFormat.PORTABLE)
        async def deliver(session_id: str) -> None:
            if job := asyncio.current_task():
                self._delivering.add(job)
                job.add_done_callback(self._delivering.discard)
                # The session's next job may have been waiting for this one.
                job.add_done_callback(lambda _: self._wake(self._queue))
            await advance(session_id)

        logging.getLogger("dbos").addFilter(shorten_outage)
        DBOS.listen_queues([self._queue])
        # Launched on the loop, so that jobs run on it. Nothing is being served yet.
        DBOS.launch()
        await DBOS.register_queue_async(
            self._queue, partition_concurrency=1, polling_interval_sec=POLL_SECONDS
        )
        self._is_running = True
        self._wake(self._queue)

    def send(self, tx: Transaction, node_id: str, session_id: str) -> None:
        queue = _queue_of(node_id)
        options: EnqueueOptions = {
            "workflow_name": JOB,
            "queue_name": queue,
            "queue_partition_key": session_id,
            "app_version": VERSION,
            "serialization_type": WorkflowSerializationFormat.PORTABLE,
        }
        self._client.enqueue_in_transaction(tx.connection, options, session_id)
        tx.signal(Topic.JOBS, queue)

    async def forget(self, node_id: str) -> None:
        """Removes the queue of a node that is gone, with the jobs that it will never finish."""
        left = await asyncio.to_thread(
            self._client.list_workflows, queue_name=_queue_of(node_id), load_input=False, load_output=False
        )
        if left:
            await asyncio.to_thread(self._client.delete_workflows, [job.workflow_id for job in left])
        await asyncio.to_thread(self._client.delete_queue, _queue_of(node_id))

    async def prune(self, older_than: float, *, dry_run: bool) -> int:
        """DBOS keeps every finished job for ever."""
        before = datetime.fromtimestamp(time.time() - older_than, UTC).isoformat()
        finished = await asyncio.to_thread(
            self._client.list_workflows,
            status=FINISHED,
            end_time=before,
            limit=PRUNE_BATCH,
            load_input=False,
            load_output=False,
        )
        if finished and not dry_run:
            await asyncio.to_thread(self._client.delete_workflows, [job.workflow_id for job in finished])
        return len(finished)

    def close(self) -> None:
        self._client.destroy()

    async def stop(self) -> None:
        self._is_running = False
        if self._delivering:
            await asyncio.wait(self._delivering, timeout=STOP_SECONDS)
        # A job that is taken from here on is cut off. That does no harm, but DBOS would log a traceback.
        logging.getLogger("dbos").setLevel(logging.CRITICAL)
        # Not on the loop: DBOS waits for its queue's thread, which may be handing the loop a job.
        loop, pool = asyncio.get_running_loop(), ThreadPoolExecutor()
        # DBOS makes its own pool the loop's default, in a last job too, and is about to shut it down.
        loop.set_default_executor(pool)
        await asyncio.to_thread(DBOS.destroy, destroy_registry=True)
        loop.set_default_executor(pool)
        self.close()

    def _wake(self, queue: str) -> None:
        if self._is_running and queue == self._queue:
            DBOS.wake_queue(queue)


async def make_tables(database: Database) -> None:
    """As `start` does. Commands that run beside the service need them too."""
    logging.getLogger("dbos").setLevel(logging.WARNING)
    await asyncio.to_thread(DBOS.migrate, database.url)


def shorten_outage(record: logging.LogRecord) -> bool:
    """DBOS puts whole tracebacks into its messages, and a database that is away needs one line."""
    if isinstance(error := sys.exception(), sa.exc.OperationalError):
        cause = str(error.orig).partition("\n")[0]
        record.msg, record.args, record.exc_info = "Job delivery waits for the database: %s", (cause,), None
    return True


def _queue_of(node_id: str) -> str:
    return f"{QUEUE}-{node_id}"
