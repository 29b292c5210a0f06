"""The one sender: decides which outbox rows may go now."""

import asyncio
import time
from contextlib import suppress

import structlog
from cachetools import TTLCache

from bot.background import Scheduler
from bot.slack.api import SlackUnavailable
from bot.slack.outbound.courier import Courier, is_moot, method_for
from bot.slack.outbound.delivery import Delivery
from bot.slack.outbound.parcels import Parcel, Post, Urgency, parse_parcel
from core.agent.claims import MOST_FAILED_CLAIMS
from storage.chat import outbox
from storage.chat.outbox import OutboxRow, OutboxStatus
from storage.database import Database, DatabaseError, Topic, Transaction, Unreachable

BATCH = 1000
MOST_AT_ONCE = 16
POLL_SECONDS = 5
PROGRESS_GAP_SECONDS = 3
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.5, 30

logger = structlog.get_logger()


class Sender:
    def __init__(self, database: Database, scheduler: Scheduler, courier: Courier) -> None:
        self._database, self._courier, self._pacer = database, courier, courier.api.pacer
        self._loop = scheduler.every(POLL_SECONDS, self._dispatch)
        self._tasks = asyncio.TaskGroup()
        self._busy: dict[str, str] = {}
        """The lane of each row that is being sent."""
        self._setbacks: TTLCache[str, tuple[int, float]] = TTLCache(BATCH, 10 * LONGEST_PAUSE_SECONDS)
        self._sent_at: TTLCache[str, float] = TTLCache(BATCH, PROGRESS_GAP_SECONDS)
        database.listen(Topic.OUTBOX, self._loop.wake)

    async def run(self) -> None:
        """Can be run again after a cancellation, as when a lease comes back."""
        self._busy.clear()
        async with asyncio.TaskGroup() as self._tasks:
            await self._loop.run()

    async def _dispatch(self) -> float | None:
        # Noted before reading: a row that finishes meanwhile would be seen in its old state.
        busy = dict(self._busy)
        now, rows = await self._database.read(lambda tx: (tx.now, outbox.unfinished(tx, BATCH)))
        waiting_lanes, delays = set(busy.values()), []
        for row in rows:
            is_new = row.remote_id is None
            if row.key in busy or (is_new and row.lane in waiting_lanes) or len(self._busy) >= MOST_AT_ONCE:
                continue
            if is_new:
                waiting_lanes.add(row.lane)
            parcel = parse_parcel(row.payload)
            if delay := self._delay(row, parcel):
                delays.append(delay)
                continue
            self._busy[row.key] = row.lane if is_new else row.key
            self._tasks.create_task(self._deliver(row, parcel, now))
        return min(delays, default=None)

    def _delay(self, row: OutboxRow, parcel: Parcel) -> float:
        _, not_before = self._setbacks.get(row.key, (0, 0))
        if row.urgency == Urgency.PROGRESS and (sent_at := self._sent_at.get(row.key)):
            not_before = max(not_before, sent_at + PROGRESS_GAP_SECONDS / self._pacer.scale)
        if (pause := not_before - time.monotonic()) > 0:
            return pause
        if row.status == OutboxStatus.SENDING or is_moot(parcel, row):
            return 0
        return self._pacer.take(
            method_for(parcel, row), _channel(parcel), urgent=row.urgency == Urgency.NEEDED
        )

    async def _deliver(self, row: OutboxRow, parcel: Parcel, now: float) -> None:
        try:
            await self._attempt(row, parcel, now)
        except Unreachable as error:
            # Counting this could end the row's doubt, and post it twice.
            logger.warning("A message waits for the database", key=row.key, cause=str(error.orig))
        except Exception:
            logger.exception("Delivery to Slack failed unexpectedly", key=row.key)
            self._set_back(row)
            with suppress(DatabaseError):
                await self._database.write(lambda tx: _count_failure(tx, row))
        finally:
            del self._busy[row.key]
            self._loop.wake()

    async def _attempt(self, row: OutboxRow, parcel: Parcel, now: float) -> None:
        try:
            await Delivery(self._database, self._courier, row, parcel, now).attempt()
        except SlackUnavailable as error:
            if error.retry_after is None:
                logger.warning("A message will be tried again", key=row.key, cause=str(error))
                self._set_back(row)
            else:
                self._pacer.back_off(method_for(parcel, row), _channel(parcel), error.retry_after)
        else:
            self._sent_at[row.key] = time.monotonic()

    def _set_back(self, row: OutboxRow) -> None:
        failures, _ = self._setbacks.get(row.key, (0, 0))
        pause = min(FIRST_PAUSE_SECONDS * 2 ** min(failures, 10), LONGEST_PAUSE_SECONDS)
        self._setbacks[row.key] = (failures + 1, time.monotonic() + pause)


def _channel(parcel: Parcel) -> str:
    return parcel.channel if isinstance(parcel, Post) else ""


def _count_failure(tx: Transaction, row: OutboxRow) -> None:
    outbox.update(tx, row.key, claims=row.claims + 1)
    if row.claims >= MOST_FAILED_CLAIMS:
        # Even the lookup keeps failing. Leaving doubt behind lets the next attempt set it aside.
        outbox.update(tx, row.key, status=OutboxStatus.PENDING)
