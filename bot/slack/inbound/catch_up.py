"""Reads live threads for replies that Slack gave up delivering while we were away."""

import asyncio
from dataclasses import dataclass

import structlog

from bot.slack.api import SlackApi, SlackRefusal, SlackUnavailable
from bot.slack.inbound.intake import Intake, store
from bot.slack.inbound.payloads import message_key, read_message
from storage.database import Database, Transaction
from storage.slack import threads
from storage.slack.threads import Thread

LIVE_SECONDS = 7 * 86400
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
        for thread in await self.database.read(
            lambda tx: threads.live(tx, tx.now - LIVE_SECONDS, MOST_THREADS)
        ):
            while not await self._try(thread):
                await asyncio.sleep(OUTAGE_PAUSE_SECONDS)

    async def _try(self, thread: Thread) -> bool:
        try:
            await self._read(thread)
        except SlackRefusal as error:
            logger.info("A thread can't be caught up", channel=thread.channel, cause=str(error))
        except SlackUnavailable:
            return False
        return True

    async def _read(self, thread: Thread) -> None:
        # From the last catch-up, not from the last message: one may have been missed before that.
        where = {"channel": thread.channel, "ts": thread.ts, "oldest": thread.caught_up_ts}
        replies = self.api.pages("conversations.replies", "messages", MOST_PAGES, urgent=False, **where)
        if not (
            newer := [self.intake.cleaned(each) async for each in replies if each["ts"] > thread.caught_up_ts]
        ):
            return

        def keep(tx: Transaction) -> None:
            for reply in newer:
                if message := read_message(reply, thread.channel, self.intake.bot_user):
                    store(tx, message_key(message), message)
            threads.update(tx, thread.session_id, caught_up_ts=max(reply["ts"] for reply in newer))

        await self.database.write(keep)
