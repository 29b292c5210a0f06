"""A worker's only way to write. Every commit checks its claim and brings its history up to date."""

import asyncio
import time
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from core.agent.claims import Claim
from core.agent.stopping import Stopped
from core.models.transcript import Draft, Reply
from core.sessions import family, log, model_waits, requesters
from core.sessions.events import CallFinished, Erased, Event, MessageReceived, ModelReplied, Noticed
from core.sessions.history import SHORT_LOG, History, at_hand
from storage.database import Database, Transaction
from storage.work import runs, sessions, usage
from storage.work.events import StoredEvent, after
from storage.work.runs import Run
from storage.work.sessions import Session

T = TypeVar("T")
CommitObserver = Callable[[Run, Sequence[log.Entry]], None]
"""Is shown what is new in the log after each commit."""


class Journal:
    session: Session
    run: Run

    def __init__(self, database: Database, claim: Claim, observer: CommitObserver | None = None) -> None:
        self.history = History()
        self.database = database
        self.session_id, self.epoch = claim.session_id, claim.epoch
        self.draft = Draft()
        """The reply that will be recorded next, as far as it has come."""
        self._claim = claim
        self._observer = observer
        self._clocked_at = self._worked_at = time.monotonic()
        self._turn = asyncio.Lock()
        self._erasures_read = 0

    @property
    def has_unread_message(self) -> bool:
        unheard = self.history.entries[self.run.heard_seq :]
        return any(isinstance(entry.event, MessageReceived) for entry in unheard)

    @property
    def idle_seconds(self) -> float:
        """Since it was claimed, or last recorded more than a notice."""
        return time.monotonic() - self._worked_at

    async def read(self, query: Callable[[Transaction, Session], T]) -> T:
        """Also catches up with what front ends have written."""

        def work(tx: Transaction) -> tuple[T, Session, Run, list[StoredEvent]]:
            session = sessions.get(tx, self._claim.session_id)
            return query(tx, session), *self._latest(tx, session)

        async with self._turn:
            result, session, run, rows = await self.database.read(work)
            return self._absorb(result, session, run, await _parsed(rows))

    async def reread_if_erased(self) -> None:
        """Only between steps, when nothing else holds the history."""
        if len(self.history.all(Erased)) == self._erasures_read:
            return
        async with self._turn:
            entries = await self.database.browse(lambda tx: log.read(tx, self.session_id))
            self.history = History()
            self._absorb(None, self.session, self.run, entries)
            self._erasures_read = len(self.history.all(Erased))

    async def commit(self, change: Callable[[Transaction, Run], T]) -> T:
        def work(tx: Transaction) -> tuple[T, Session, Run, list[StoredEvent]]:
            session, run = self._claim.check(tx)
            result = change(tx, runs.update(tx, run.id, seconds=run.seconds + elapsed))
            if session.is_subagent:
                family.charge_root(tx, before=run)
            return result, *self._latest(tx, sessions.get(tx, session.id))

        async with self._turn:
            elapsed, self._clocked_at = time.monotonic() - self._clocked_at, time.monotonic()
            result, session, run, rows = await self.database.write(
                work, at_hand(self.session_id, self.history)
            )
            entries = await _parsed(rows)
            if self._observer:
                self._observer(run, entries)
            return self._absorb(result, session, run, entries)

    async def record(self, *events: Event, also: Iterable[Callable[[Transaction], None]] = ()) -> None:
        def change(tx: Transaction, run: Run) -> None:
            for write in also:
                write(tx)
            log.record(tx, run, *events)
            if any(isinstance(event, CallFinished) for event in events):
                _note_progress(tx, run)

        await self.commit(change)
        if not all(isinstance(event, Noticed) for event in events):
            self._worked_at = time.monotonic()

    async def tell_once(self, text: str, *news: Event) -> None:
        """A step may be begun many times, as when its run waits for a model. `news` is always recorded."""
        notice = Noticed(text=text)
        if events := news if notice in self.history.since_reply(Noticed) else (notice, *news):
            await self.record(*events)

    async def record_unless_stopped(self, *events: Event) -> None:
        def change(tx: Transaction, run: Run) -> None:
            if run.stopped_by:
                raise Stopped
            log.record(tx, run, *events)

        await self.commit(change)

    async def record_reply(self, reply: Reply, saw_seq: int) -> None:
        def change(tx: Transaction, run: Run) -> None:
            log.record(tx, run, ModelReplied(reply=reply, saw_seq=saw_seq))
            usage.record(tx, self.session, requesters.starter(run).id, **reply.usage.model_dump())
            usd, heard_seq = run.usd + (reply.usage.usd or 0), max(run.heard_seq, saw_seq)
            runs.update(tx, run.id, steps=run.steps + 1, usd=usd, heard_seq=heard_seq)
            _note_progress(tx, run)
            if run.model_wait:
                model_waits.note_answer(tx, run)

        await self.commit(change)
        self.draft.clear()
        self._worked_at = time.monotonic()

    def _latest(self, tx: Transaction, session: Session) -> tuple[Session, Run, list[StoredEvent]]:
        known = self.history.last_seq
        rows = after(tx, session.id, known) if session.last_seq > known else []
        return session, runs.get(tx, self._claim.run_id), rows

    def _absorb(self, result: T, session: Session, run: Run, entries: list[log.Entry]) -> T:
        self.session, self.run = session, run
        for entry in entries:
            self.history.add(entry)
        return result


async def _parsed(rows: list[StoredEvent]) -> list[log.Entry]:
    entries = map(log.entry_of, rows)
    return await asyncio.to_thread(list, entries) if len(rows) > SHORT_LOG else list(entries)


def _note_progress(tx: Transaction, run: Run) -> None:
    # One, not none: the claim in hand is the first attempt at whatever comes next.
    if run.claims > 1:
        runs.update(tx, run.id, claims=1)
