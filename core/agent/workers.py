"""Answers `advance` jobs, and sweeps up after any that were lost."""

import asyncio
import contextvars
from contextlib import suppress

import structlog

from core.agent.agent import Agent
from core.agent.journal import Journal
from core.agent.stopping import StopSignal
from core.sessions import claims
from core.sessions.claims import Replaced
from core.sessions.decisions import Decisions
from core.sessions.lifecycle import Lifecycle
from storage import runs
from storage.database import Database, Topic, Transaction
from storage.runs import RunStatus

logger = structlog.get_logger()


class Workers:
    def __init__(self, database: Database, lifecycle: Lifecycle, decisions: Decisions, agent: Agent) -> None:
        self._database, self._lifecycle, self._decisions, self._agent = database, lifecycle, decisions, agent
        self._live: dict[str, tuple[asyncio.Task[None], StopSignal]] = {}
        self._closing = False
        database.listen(Topic.STOP, self._stop)

    async def advance(self, session_id: str) -> None:
        """A spare job does nothing."""
        while session_id in self._live:
            await asyncio.wait([self._live[session_id][0]])
        if self._closing:
            return
        stop = StopSignal()
        # A context of its own keeps the job library's state out of our transactions.
        task = asyncio.create_task(self._work(session_id, stop), context=contextvars.Context())
        self._live[session_id] = (task, stop)
        task.add_done_callback(lambda _: self._live.pop(session_id))
        await asyncio.wait([task])

    async def sweep(self) -> None:
        """Expires waits, fills free slots, and wakes running sessions that have no worker."""

        def work(tx: Transaction) -> None:
            self._decisions.handle_due(tx)
            for run in runs.with_status(tx, RunStatus.RUNNING):
                if run.session_id not in self._live:
                    self._lifecycle.jobs.enqueue(tx, run.session_id)
            self._lifecycle.admit(tx)

        await self._database.write(work)

    async def close(self) -> None:
        """Runs stay `running` in the database, and the next start takes them up."""
        self._closing = True
        tasks = [task for task, _ in self._live.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _work(self, session_id: str, stop: StopSignal) -> None:
        structlog.contextvars.bind_contextvars(session=session_id)
        try:
            if held := await self._database.write(lambda tx: claims.claim(tx, self._lifecycle, session_id)):
                await self._work_claim(held, stop)
        except Replaced:
            logger.warning("Another worker has taken over this session")
        except Exception:
            logger.exception("A run failed unexpectedly; the sweep will try it again")

    async def _work_claim(self, held: claims.Claim, stop: StopSignal) -> None:
        try:
            await self._agent.work(Journal(self._database, held), stop)
        except asyncio.CancelledError:
            with suppress(Replaced):
                await self._database.write(lambda tx: claims.release(tx, held))
            raise

    def _stop(self, session_id: str) -> None:
        if session_id in self._live:
            self._live[session_id][1].give()
