"""Reads live threads and their channels for what Slack gave up delivering while we were away."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import structlog

from bot.slack.api import SlackApi, SlackRefusal, SlackUnavailable
from bot.slack.inbound.intake import Intake, store
from bot.slack.inbound.payloads import Payload, message_key, read_message
from storage.chat import threads
from storage.chat.threads import Thread
from storage.database import Database, Transaction
from storage.upkeep import restores

LIVE_SECONDS = 7 * 86400
# A request that nobody answered for longer than this has been given up, or asked again.
NEW_REQUEST_SECONDS = 86400
MOST_THREADS = 500
MOST_PAGES = 10
OUTAGE_PAUSE_SECONDS = 5

logger = structlog.get_logger()


@dataclass(frozen=True)
class CatchUp:
    database: Database
    api: SlackApi
    intake: Intake

    async def run(self) -> None:
        live = await self.database.read(lambda tx: threads.live(tx, tx.now - LIVE_SECONDS, MOST_THREADS))
        first_seen = {each.channel: each.ts for each in sorted(live, key=lambda each: each.ts, reverse=True)}
        for thread in live:
            await _persistently(partial(self._read_thread, thread))
        for channel, ts in first_seen.items():
            await _persistently(partial(self._read_channel, channel, ts))

    async def _read_thread(self, thread: Thread) -> None:
        # From the last catch-up, not from the last message: one may have been missed before that.
        oldest = max(thread.caught_up_ts, f"{time.time() - LIVE_SECONDS:.6f}")
        if not (newer := await self._fetch("conversations.replies", thread.channel, oldest, ts=thread.ts)):
            return

        def keep(tx: Transaction) -> None:
            self._store(tx, thread.channel, newer)
            threads.update(tx, thread.session_id, caught_up_ts=max(reply["ts"] for reply in newer))

        await self.database.write(keep)

    async def _read_channel(self, channel: str, first_seen_ts: str) -> None:
        """Never from before the bot was first heard of there: older mentions were not meant for today."""
        oldest = max(first_seen_ts, f"{time.time() - NEW_REQUEST_SECONDS:.6f}")
        if newer := await self._fetch("conversations.history", channel, oldest):
            await self.database.write(lambda tx: self._store(tx, channel, newer))

    async def _fetch(self, method: str, channel: str, oldest: str, **where: Any) -> list[Payload]:
        found = self.api.pages(
            method, "messages", MOST_PAGES, urgent=False, channel=channel, oldest=oldest, **where
        )
        return [self.intake.cleaned(each) async for each in found if each["ts"] > oldest]

    def _store(self, tx: Transaction, channel: str, found: Sequence[Payload]) -> None:
        # What was said before a restore may have been acted on since the backup.
        restored_at = restores.latest(tx)
        for each in (each for each in found if float(each["ts"]) > restored_at):
            if message := read_message(each, channel, self.intake.bot_user):
                store(tx, message_key(message), message)


async def _persistently(read: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            await read()
        except SlackRefusal as error:
            logger.info("A conversation can't be caught up", cause=str(error))
        except SlackUnavailable:
            await asyncio.sleep(OUTAGE_PAUSE_SECONDS)
            continue
        return
