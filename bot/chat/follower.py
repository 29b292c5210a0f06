"""Follows the log of each session that has a thread. The cursor and the outbox rows commit together."""

import asyncio
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

import structlog

from bot.background import BackgroundLoop, Scheduler
from bot.chat import new_threads
from bot.chat.chat import Chat
from bot.chat.message import Markdown
from bot.chat.outbox import Queued
from bot.chat.platform import Address
from bot.chat.present import progress
from bot.chat.present.presenter import Shown, ThreadContext, ThreadView, Where
from bot.chat.present.reactions import Reactions
from bot.chat.present.registry import present, unshown
from core.sessions import log
from core.sessions.events import RunEnded
from storage.chat import threads
from storage.chat.threads import Thread
from storage.database import Database, DatabaseError, Topic, Transaction
from storage.work import sessions

POLL_SECONDS = 10
# Progress is batched once a second. Cards and answers are sent at once.
ROUTINE_DELAY_SECONDS = 1

logger = structlog.get_logger()


@dataclass
class _Batch:
    """What a thread's new events come to."""

    thread: Thread
    view: ThreadView
    cursor: int
    shown: list[Shown] = field(default_factory=list)
    queued: list[Queued] = field(default_factory=list)


class Follower:
    def __init__(self, database: Database, scheduler: Scheduler, chat: Chat, public_url: str | None) -> None:
        self._database, self._chat, self._public_url = database, chat, public_url
        self._due_at: dict[str, float] = {}
        self._loop = BackgroundLoop(self._follow_changed)
        # No signal tells of what another process wrote, such as `threadsmith cleanup`.
        self._sweeper = scheduler.every(POLL_SECONDS, self._find_stragglers)
        # Each node follows what it wrote itself, and all of them look for what a dead one left.
        database.listen(Topic.LOG, partial(self._note, delay=ROUTINE_DELAY_SECONDS), only_here=True)
        database.listen(Topic.NEWS, self._note, only_here=True)
        database.listen(Topic.NODES, self._sweeper.wake)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._loop.run())
            tasks.create_task(self._sweeper.run())

    async def follow(self, session_id: str) -> None:
        batch = await self._database.read(partial(self._present, session_id))
        if batch and batch.thread.ts == threads.UNOPENED:
            outbox, directory = self._chat.outbox, self._chat.platform.directory
            await self._database.write(lambda tx: new_threads.advance(tx, outbox, directory, session_id))
            batch = await self._database.read(partial(self._present, session_id))
        if batch and batch.cursor > batch.thread.cursor:
            # An answer may be long, so it is rendered with no transaction open, and off the event loop.
            if any(isinstance(part, Markdown) for shown in batch.shown for part in shown.message.parts):
                await asyncio.to_thread(self._render, batch)
            else:
                self._render(batch)
            await self._database.write(partial(self._commit, batch))

    def _note(self, session_id: str, delay: float = 0) -> None:
        if (due_at := time.monotonic() + delay) < self._due_at.get(session_id, math.inf):
            self._due_at[session_id] = due_at
            self._loop.wake()

    async def _find_stragglers(self) -> None:
        for session_id in await self._database.read(threads.behind):
            self._note(session_id)

    async def _follow_changed(self) -> float | None:
        for session_id in [each for each, due_at in self._due_at.items() if due_at <= time.monotonic()]:
            del self._due_at[session_id]
            try:
                await self.follow(session_id)
            except DatabaseError:
                self._note(session_id)
                raise
        return min(self._due_at.values()) - time.monotonic() if self._due_at else None

    def _present(self, session_id: str, tx: Transaction) -> _Batch | None:
        # The session may have been deleted since its signal.
        session, thread = sessions.find(tx, session_id), threads.of_session(tx, session_id)
        if not (session and thread) or thread.cursor == session.last_seq:
            return None
        view = ThreadView.model_validate(thread.view)
        batch = _Batch(thread, view, thread.cursor)
        if thread.ts == threads.UNOPENED:
            return batch
        chat = self._chat
        context = ThreadContext(
            tx, session, view, chat.is_group, thread.is_direct, self._public_url, chat.platform.me.platform
        )
        reactions = Reactions(thread, view)
        for entry in log.read(tx, session_id, after=thread.cursor):
            with _logging_failure(session_id):
                batch.shown += progress.track(entry, context)
            batch.shown += present(entry, context)
            with _logging_failure(session_id):
                batch.queued += reactions.track(entry)
                # A first line of ours follows the run that it announced, and no later one.
                if view.heading and isinstance(entry.event, RunEnded):
                    batch.queued += new_threads.first_line(chat.outbox, thread, entry.event)
                    view.heading = None
            batch.cursor = entry.seq
        # Only the latest state is worth a call to the platform.
        with _logging_failure(session_id):
            batch.shown += progress.current(view)
            batch.queued += reactions.current()
        return batch

    def _render(self, batch: _Batch) -> None:
        for shown in batch.shown:
            if shown.where is Where.CONSOLE:
                continue
            try:
                batch.queued += self._posts(batch.thread, shown)
            except Exception:
                logger.exception("A message could not be rendered", key=shown.key)
                batch.queued += self._posts(batch.thread, unshown(shown.key))

    def _posts(self, thread: Thread, shown: Shown) -> list[Queued]:
        return self._chat.outbox.posts(
            shown.key,
            Address(thread.channel, thread.ts),
            shown.message,
            shown.urgency,
            owed_to=shown.owed_to,
            only_as_edit=shown.only_as_edit,
        )

    def _commit(self, batch: _Batch, tx: Transaction) -> None:
        session_id = batch.thread.session_id
        # Another node may have got there first.
        if not (thread := threads.of_session(tx, session_id)) or thread.cursor != batch.thread.cursor:
            tx.signal(Topic.NEWS, session_id)
            return
        self._chat.outbox.put(tx, batch.queued)
        threads.update(tx, session_id, cursor=batch.cursor, view=batch.view.model_dump(mode="json"))


@contextmanager
def _logging_failure(session_id: str) -> Iterator[None]:
    """It would fail the same way every time, and hold up the cards and answers that follow."""
    try:
        yield
    except Exception:
        logger.exception("A run's progress could not be shown", session=session_id)
