"""Gives a hook's sessions their threads. Few senders try again, so no delivery depends on Slack."""

import asyncio
from dataclasses import dataclass, field
from functools import partial

import structlog

from bot.chat import Channel, Chat, NoChat
from core.errors import Refused, ThreadsmithError
from core.hooks.hook import Hook
from core.hooks.receiving import PlaceInThread
from core.sessions import log
from core.sessions.events import Noticed
from storage.chat import threads
from storage.database import Transaction
from storage.work import sessions
from storage.work.sessions import Session

# GitHub waits ten seconds for an answer.
SLACK_SECONDS = 6

logger = structlog.get_logger()


@dataclass(frozen=True)
class Placer:
    chat: Chat
    _last_known: dict[str, Channel] = field(default_factory=dict)

    async def place_for(self, hook: Hook) -> PlaceInThread | None:
        if not (named := hook.settings.channel) or isinstance(self.chat, NoChat):
            return None
        try:
            async with asyncio.timeout(SLACK_SECONDS):
                # Others may be waiting for the same look-up, so giving up must not cancel it.
                self._last_known[hook.name] = await asyncio.shield(self.chat.channel(named, hook.project))
        except Refused as refusal:
            self._last_known.pop(hook.name, None)
            return partial(self._keep_aside, hook, str(refusal))
        except (TimeoutError, ThreadsmithError):
            # The outbox holds the thread until Slack is back.
            if hook.name not in self._last_known:
                return partial(self._keep_aside, hook, "Slack didn't say whether I can post there.")
        return partial(self._open_thread, hook, self._last_known[hook.name])

    def _open_thread(self, hook: Hook, channel: Channel, tx: Transaction, session: Session) -> str:
        if not threads.of_session(tx, session.id):
            self.chat.mirror(tx, session.id, channel, f"Hook {hook.name}, “{session.title}”")
        return ""

    def _keep_aside(self, hook: Hook, cause: str, tx: Transaction, session: Session) -> str:
        if threads.of_session(tx, session.id):
            return ""
        problem = f"The {hook.name} hook got no thread in {hook.settings.channel}. {cause}"
        if not session.last_seq:
            # The channel may be a private one.
            sessions.update(tx, session.id, private=True)
            log.append(tx, session.id, None, Noticed(text=problem))
            where = f"Its session, “{session.title}”, goes ahead, and admins can follow it in the console."
            self.chat.tell_admins(tx, session.id, f"{problem} {where}")
            logger.warning(problem, session=session.id)
        return problem
