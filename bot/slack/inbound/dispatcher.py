"""Works through the inbox: each thread in `ts` order, and threads side by side."""

import asyncio
from collections.abc import Awaitable, Callable

import structlog

from bot.background import PAUSE_AFTER_FAILURE, Scheduler
from bot.slack.api import SlackUnavailable
from bot.slack.inbound.deliveries import parse_delivery
from bot.slack.inbound.errand import Errand, Step
from bot.slack.views import blocks
from core.agent.claims import MOST_FAILED_CLAIMS
from core.errors import Refused
from core.sessions.verbs.decisions import LoggedRefusal
from storage.chat import inbox
from storage.chat.inbox import InboxRow, InboxStatus
from storage.database import Database, Topic, Transaction

BATCH = 1000
MOST_AT_ONCE = 64
POLL_SECONDS = 5
OUTAGE_PAUSE_SECONDS = 2
SET_ASIDE = "Handling that failed three times, so I set it aside. The service's log has the details."

logger = structlog.get_logger()


class Dispatcher:
    def __init__(
        self, database: Database, scheduler: Scheduler, handle: Callable[[Errand], Awaitable[Step]]
    ) -> None:
        self._database, self._handle = database, handle
        self._loop = scheduler.every(POLL_SECONDS, self._dispatch)
        self._tasks = asyncio.TaskGroup()
        self._busy_lanes: set[str] = set()
        database.listen(Topic.INBOX, self._loop.wake)

    async def run(self) -> None:
        """Can be run again after a cancellation, as when a lease comes back."""
        self._busy_lanes.clear()
        async with asyncio.TaskGroup() as self._tasks:
            await self._loop.run()

    async def _dispatch(self) -> None:
        # Noted before reading: a row that finishes meanwhile would still be seen as pending.
        taken = set(self._busy_lanes)
        for row in await self._database.read(lambda tx: inbox.pending(tx, BATCH)):
            if row.lane not in taken and len(self._busy_lanes) < MOST_AT_ONCE:
                taken.add(row.lane)
                self._busy_lanes.add(row.lane)
                self._tasks.create_task(self._work(row))

    async def _work(self, row: InboxRow) -> None:
        try:
            await self._attempt(row)
        except Exception:
            logger.exception("Handling a delivery from Slack failed", key=row.key)
            await asyncio.sleep(PAUSE_AFTER_FAILURE)
        finally:
            self._busy_lanes.discard(row.lane)
            self._loop.wake()

    async def _attempt(self, row: InboxRow) -> None:
        if row.claims >= MOST_FAILED_CLAIMS:
            await self._database.write(lambda tx: inbox.settle(tx, row.key, InboxStatus.SET_ASIDE))
            await self._database.write(lambda tx: _errand(row).whisper(tx, blocks.notice(SET_ASIDE)))
            return
        await self._database.write(lambda tx: inbox.count_claim(tx, row.key, +1))
        errand = _errand(row)
        try:
            await self._commit(errand, await self._handle(errand))
        except Refused as refusal:
            await self._commit(errand, _refusing(errand, refusal))
        except SlackUnavailable as error:
            logger.warning("A delivery waits until Slack answers", key=row.key, cause=str(error))
            await self._database.write(lambda tx: inbox.count_claim(tx, row.key, -1))
            await asyncio.sleep(error.retry_after or OUTAGE_PAUSE_SECONDS)

    async def _commit(self, errand: Errand, step: Step) -> None:
        await self._database.write(lambda tx: inbox.settle(tx, errand.key, step(tx) or InboxStatus.DONE))


def _errand(row: InboxRow) -> Errand:
    return Errand(row.key, parse_delivery(row.payload), is_retry=row.claims > 0)


def _refusing(errand: Errand, refusal: Refused) -> Step:
    def step(tx: Transaction) -> None:
        if isinstance(refusal, LoggedRefusal):
            refusal.record(tx)
        errand.whisper(tx, blocks.notice(str(refusal)))

    return step
