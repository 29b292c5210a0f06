"""Stores what a platform delivers, and works through it: each thread in order, and threads side by side."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import structlog

from bot.background import PAUSE_AFTER_FAILURE, Scheduler
from bot.chat.commands.parsing import is_stop, without_greeting
from bot.chat.incoming import Incoming, IncomingMessage, NativeStop, cleaned, parse_incoming
from bot.chat.message import Message, notice
from bot.chat.outbox import Outbox
from bot.chat.platform import PlatformUnavailable
from core.agent.claims import MOST_FAILED_CLAIMS
from core.config.secrets import Secrets
from core.errors import Refused
from core.sessions.verbs.decisions import write_verb
from storage.chat import inbox
from storage.chat.inbox import InboxRow, InboxStatus
from storage.database import Database, Topic, Transaction

BATCH = 1000
MOST_AT_ONCE = 64
POLL_SECONDS = 5
OUTAGE_PAUSE_SECONDS = 2
SET_ASIDE = "Handling that failed three times, so I set it aside. The service's log has the details."

Writes = Callable[[Transaction], InboxStatus | None]
"""What a handler wants written. It commits together with the row's new status, which by default is done."""

logger = structlog.get_logger()


def nothing(status: InboxStatus = InboxStatus.DONE) -> Writes:
    return lambda _: status


def lane_of(message: IncomingMessage) -> str:
    return f"{message.channel}/{message.root_ts}"


@dataclass(frozen=True)
class Inbox:
    database: Database
    secrets: Secrets
    bot_id: str

    async def take(self, key: str, incoming: Incoming) -> None:
        await self.database.write(lambda tx: self.store(tx, key, incoming))

    def store(self, tx: Transaction, key: str, incoming: Incoming) -> None:
        payload = cleaned(incoming.model_dump(mode="json"), self.secrets)
        if earlier := inbox.find(tx, key):
            was_taken = earlier.status not in (InboxStatus.IGNORED, InboxStatus.UNMATCHED)
            if isinstance(incoming, IncomingMessage) and incoming.addressed and not was_taken:
                # An edit that adds the mention arrives under the original's `ts`.
                inbox.reopen(tx, key, payload)
        elif isinstance(incoming, IncomingMessage):
            self._overtake_with_stop(tx, key, incoming)
            inbox.add(tx, key, lane_of(incoming), incoming.ts, payload)
        else:
            # A lane of its own, so that Stop never waits behind a download.
            inbox.add(tx, key, key, f"{tx.now:.6f}", payload)

    def _overtake_with_stop(self, tx: Transaction, key: str, message: IncomingMessage) -> None:
        """Stops the run now. The message keeps its place, to stop what those before it go on to start."""
        if not is_stop(without_greeting(message.text, self.bot_id)):
            return
        ahead = inbox.first_in_lane(tx, lane_of(message), InboxStatus.PENDING)
        if ahead and ahead.ts < message.ts:
            stop = NativeStop(
                user=message.user, channel=message.channel, thread_ts=message.root_ts, quietly=True
            )
            self.store(tx, f"{key}/overtaking", stop)


@dataclass(frozen=True)
class InboxItem:
    """One row on its way through its handler."""

    key: str
    incoming: Incoming
    outbox: Outbox
    is_retry: bool
    """An earlier attempt began, and nobody knows how far it got."""

    def answer(self, tx: Transaction, message: Message | None) -> None:
        """Only for the person who did this."""
        if message:
            self.outbox.answer(tx, self.key, self.incoming, message)

    def answering(self, work: Callable[[Transaction], Message | None]) -> Writes:
        return lambda tx: self.answer(tx, work(tx))


class Dispatcher:
    def __init__(
        self,
        database: Database,
        scheduler: Scheduler,
        outbox: Outbox,
        handle: Callable[[InboxItem], Awaitable[Writes]],
    ) -> None:
        self._database, self._outbox, self._handle = database, outbox, handle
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
            logger.exception("Handling a delivery failed", key=row.key)
            await asyncio.sleep(PAUSE_AFTER_FAILURE)
        finally:
            self._busy_lanes.discard(row.lane)
            self._loop.wake()

    async def _attempt(self, row: InboxRow) -> None:
        if row.claims >= MOST_FAILED_CLAIMS:
            await self._database.write(lambda tx: inbox.settle(tx, row.key, InboxStatus.SET_ASIDE))
            await self._database.write(lambda tx: self._item(row).answer(tx, notice(SET_ASIDE)))
            return
        await self._database.write(lambda tx: inbox.count_claim(tx, row.key, +1))
        item = self._item(row)
        try:
            await self._commit(item, await self._handle(item))
        except Refused as refusal:
            answer = notice(str(refusal))
            await self._commit(item, item.answering(lambda _: answer))
        except PlatformUnavailable as error:
            logger.warning("A delivery waits until its platform answers", key=row.key, cause=str(error))
            await self._database.write(lambda tx: inbox.count_claim(tx, row.key, -1))
            await asyncio.sleep(error.retry_after or OUTAGE_PAUSE_SECONDS)

    async def _commit(self, item: InboxItem, writes: Writes) -> None:
        await write_verb(
            self._database, lambda tx: inbox.settle(tx, item.key, writes(tx) or InboxStatus.DONE)
        )

    def _item(self, row: InboxRow) -> InboxItem:
        return InboxItem(row.key, parse_incoming(row.payload), self._outbox, is_retry=row.claims > 0)
