"""Follows each bound session's log. The cursor and the outbox rows commit together."""

import math
import time
from collections.abc import Callable
from functools import partial

import structlog

from bot.background import BackgroundLoop, Scheduler
from bot.slack.installation import Installation
from bot.slack.tellers import roots
from bot.slack.tellers.narration import Narration, View
from bot.slack.tellers.registry import STATE_SHOWERS, TELLERS
from bot.slack.views import blocks
from core.sessions import log
from core.sessions.log import Entry
from storage.chat import threads
from storage.database import Database, DatabaseError, Topic, Transaction
from storage.work import sessions

POLL_SECONDS = 10
# The routine of a step shows only in the progress message, which changes every few seconds at most.
ROUTINE_DELAY_SECONDS = 1
UNSHOWN = "Something happened here that I couldn't show. The service's log has the details."

logger = structlog.get_logger()


class Follower:
    def __init__(
        self, database: Database, scheduler: Scheduler, me: Installation, public_url: str | None = None
    ) -> None:
        self._database, self._me, self._public_url = database, me, public_url
        self._due_at: dict[str, float] = {}
        self.loop = BackgroundLoop(self._follow_changed)
        # No signal tells of what another process wrote, such as `threadsmith cleanup`.
        self.sweeper = scheduler.every(POLL_SECONDS, self._find_stragglers)
        # Each node follows what it wrote itself, and all of them look for what a dead one left.
        database.listen(Topic.LOG, partial(self._note, delay=ROUTINE_DELAY_SECONDS), only_here=True)
        database.listen(Topic.NEWS, self._note, only_here=True)
        database.listen(Topic.NODES, self.sweeper.wake)

    def _note(self, session_id: str, delay: float = 0) -> None:
        if (due_at := time.monotonic() + delay) < self._due_at.get(session_id, math.inf):
            self._due_at[session_id] = due_at
            self.loop.wake()

    async def _find_stragglers(self) -> None:
        for session_id in await self._database.read(threads.behind):
            self._note(session_id)

    async def _follow_changed(self) -> float | None:
        for session_id in [each for each, due_at in self._due_at.items() if due_at <= time.monotonic()]:
            del self._due_at[session_id]
            try:
                await self._database.write(partial(self._follow, session_id))
            except DatabaseError:
                self._note(session_id)
                raise
        return min(self._due_at.values()) - time.monotonic() if self._due_at else None

    def _follow(self, session_id: str, tx: Transaction) -> None:
        # The session may have been deleted since its signal.
        session, thread = sessions.find(tx, session_id), threads.of_session(tx, session_id)
        if not (session and thread) or thread.cursor == session.last_seq:
            return
        if thread.ts == threads.UNOPENED and not (thread := roots.open_thread(tx, self._me, thread, session)):
            return
        view = View.model_validate(thread.view)
        narration = Narration(tx, session, thread, view, self._me.is_agent, self._public_url)
        for entry in log.read(tx, session_id, after=thread.cursor):
            for tell in TELLERS:
                _tell(tell, narration, entry)
        for show in STATE_SHOWERS:
            show(narration)
        threads.update(tx, session_id, cursor=session.last_seq, view=narration.view.model_dump(mode="json"))


def _tell(tell: Callable[[Narration, Entry], None], narration: Narration, entry: Entry) -> None:
    try:
        tell(narration, entry)
    except DatabaseError:
        raise
    except Exception:
        # It would fail the same way every time, and hold up all that follows.
        logger.exception("An event could not be shown", session=narration.session.id, seq=entry.seq)
        narration.post(f"{narration.key_of(entry)}/unshown", blocks.notice(UNSHOWN))
