"""Runs that crashed together try again one at a time, so that the one at fault takes no other with it."""

import asyncio
import time
from collections.abc import Container
from contextlib import suppress
from functools import partial

from core.sessions import claims
from core.sessions.claims import Claim, MustTakeTurns
from core.sessions.lifecycle import Lifecycle
from storage.database import Database, Transaction
from storage.work import runs
from storage.work.runs import RunStatus

LONGEST_TURN_SECONDS = 20
LOOK_SECONDS = 0.1


class Suspects:
    def __init__(self, database: Database, lifecycle: Lifecycle, at_work: Container[str]) -> None:
        """`at_work` holds the sessions whose claim a worker has now."""
        self._database, self._lifecycle, self._at_work = database, lifecycle, at_work
        self._queue = asyncio.Lock()
        self._latest: Claim | None = None
        self._ends_at = 0.0

    async def claim(self, session_id: str) -> Claim | None:
        claim = partial(claims.claim, lifecycle=self._lifecycle, session_id=session_id)
        with suppress(MustTakeTurns):
            return await self._database.write(claim)
        async with self._queue:
            while not await self._is_next(session_id):
                await asyncio.sleep(LOOK_SECONDS)
            if held := await self._database.write(partial(claim, in_turn=True)):
                self._latest, self._ends_at = held, time.monotonic() + LONGEST_TURN_SECONDS
            return held

    async def _is_next(self, session_id: str) -> bool:
        latest = self._latest
        if not (latest and latest.session_id in self._at_work and time.monotonic() < self._ends_at):
            return True
        return await self._database.read(lambda tx: _has_got_on(tx, latest) or _is_stopped(tx, session_id))


def _has_got_on(tx: Transaction, claim: Claim) -> bool:
    run = runs.find(tx, claim.run_id)
    return not run or run.status != RunStatus.RUNNING or run.claims <= 1


def _is_stopped(tx: Transaction, session_id: str) -> bool:
    run = runs.active(tx, session_id)
    return not run or bool(run.stopped_by)
