"""`advance(session_id)` jobs. They carry no state, and the sweep makes up for one that is lost."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING, Any

from storage.cluster import placements
from storage.database import Database, Topic, Transaction

if TYPE_CHECKING:
    from storage.cluster.job_queues import JobQueues

THREADS = 16
"""For what jobs do off the loop. The default is so few that slow uploads could take them all."""

Advance = Callable[[str], Coroutine[Any, Any, None]]


class Jobs:
    def __init__(self, database: Database, node_id: str | None = None) -> None:
        """With a `node_id` there may be other nodes, and a session's jobs go to its own."""
        self.node_id = node_id
        self.queues = _queues(database, node_id) if node_id else None
        self.running = False
        self._database = database
        self._begun: set[asyncio.Task[None]] = set()

    async def start(self, advance: Advance) -> None:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(THREADS))
        if self.queues:
            await self.queues.start(advance)
        self._database.listen(Topic.OWN_JOBS, partial(self._begin, advance), only_here=True)
        self.running = True

    def enqueue(self, tx: Transaction, session_id: str) -> None:
        """A job for this node starts at the commit. Only one for another node goes through a queue."""
        home = self.node_id and placements.place(tx, session_id, self.node_id)
        if self.queues and home and not (self.running and home == self.node_id):
            self.queues.send(tx, home, session_id)
        else:
            tx.signal(Topic.OWN_JOBS, session_id)

    def is_ours(self, tx: Transaction, session_id: str) -> bool:
        """A job may be delivered long after its session has moved."""
        placement = placements.find(tx, session_id) if self.node_id else None
        return not placement or placement.node_id == self.node_id

    def close(self) -> None:
        if self.queues:
            self.queues.close()

    async def stop(self) -> None:
        self.running = False
        if self.queues:
            await self.queues.stop()

    def _begin(self, advance: Advance, session_id: str) -> None:
        if self.running:
            self._begun.add(job := asyncio.create_task(advance(session_id)))
            job.add_done_callback(self._begun.discard)


async def make_job_tables(database: Database) -> None:
    if database.is_shared:
        from storage.cluster.job_queues import make_tables

        await make_tables(database)


def _queues(database: Database, node_id: str) -> "JobQueues":
    from storage.cluster.job_queues import JobQueues

    return JobQueues(database, node_id)
