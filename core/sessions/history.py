"""What a session's log adds up to."""

import asyncio
from collections.abc import Hashable, Iterable
from copy import copy
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile
from typing import TypeVar

from core.git.change import Change
from core.models.transcript import Reply, ToolCall
from core.policy.effects import Effect
from core.sessions import events, log
from core.sessions.log import Entry
from core.sessions.needs import Approval, Question
from storage.database import Database, Transaction
from storage.work import events as stored_events
from storage.work import sessions

E = TypeVar("E")
FIRST_LINE = ""
SHORT_LOG = 40
"""Up to this many events are read faster than a transaction is run again."""


@dataclass
class Step:
    """The active run's latest model call, and how far its tool calls have got."""

    reply: Reply
    direct_call: events.DirectCallQueued | None = None
    """Set when a person, not the model, made the step's one call."""
    started: set[str] = field(default_factory=set)
    finished: dict[str, events.CallFinished] = field(default_factory=dict)
    settled: dict[str, tuple[Approval | Question, events.WaitSettled]] = field(default_factory=dict)
    awaited: set[str] = field(default_factory=set)
    """Calls that a sub-agent's report will finish."""

    @property
    def open_calls(self) -> list[ToolCall]:
        return [call for call in self.reply.calls if call.id not in {*self.finished, *self.awaited}]

    @property
    def is_broken_off(self) -> bool:
        """Later calls may rely on one that never happened."""
        return any(
            each.outcome in (events.Outcome.DENIED, events.Outcome.INTERRUPTED)
            for each in self.finished.values()
        )


@dataclass
class History:
    entries: list[Entry] = field(default_factory=list)
    prepared: events.SessionPrepared | None = None
    step: Step | None = None
    change: Change | None = None
    """As of the last snapshot, or else as the checkout is first made."""
    run_start: Change | None = None
    """The change as the latest run found it. If that pushed or caught up, the same files on the new HEAD."""
    snapshot_before_run: str | None = None
    """The files of `run_start`, on the upstream commits of `change`. What differs is the run's own."""
    has_committed: bool = False
    """In the latest run."""
    is_put_away: bool = False
    undoable: list[Change] = field(default_factory=list)
    """The start of each run that changed files or moved HEAD, and has not been undone."""
    unsaved: list[str] = field(default_factory=list)
    """Titles of the calls that may have changed files since the last snapshot."""
    processes: dict[int, str] = field(default_factory=dict)
    """Titles of the background processes whose end the model has not been told."""
    seen: dict[str, str] = field(default_factory=dict)
    outputs: dict[str, str] = field(default_factory=dict)
    _by_kind: dict[type, list[Entry]] = field(default_factory=dict)
    _wait: events.WaitOpened | None = None
    _is_undoing: bool = False
    _has_snapshot: bool = False

    @property
    def snapshot(self) -> str | None:
        """The tree of `change`, once a snapshot has been taken."""
        return self.change.tree if self.change and self._has_snapshot else None

    @property
    def last_seq(self) -> int:
        return self.entries[-1].seq if self.entries else 0

    @property
    def has_moved_in_run(self) -> bool:
        """The run has left HEAD elsewhere than it found it, and not by a push or by `catch_up`."""
        now, start = self.change, self.run_start
        return bool(now and start and (now.head, now.merging) != (start.head, start.merging))

    def all(self, kind: type[E], run_id: str | None = None) -> list[E]:
        """The events of one kind, of the whole session or of one run."""
        return [
            each.event
            for each in self._by_kind.get(kind, ())
            if isinstance(each.event, kind) and run_id in (None, each.run_id)
        ]

    def latest(self, kind: type[E]) -> E | None:
        newest_first = (each.event for each in reversed(self._by_kind.get(kind, ())))
        return next((event for event in newest_first if isinstance(event, kind)), None)

    def since_reply(self, kind: type[E]) -> list[E]:
        """The events of one kind since the model last replied in this run, newest first."""
        newest_first = (entry.event for entry in reversed(self.entries))
        since = takewhile(
            lambda each: not isinstance(each, events.ModelReplied | events.RunOpened), newest_first
        )
        return [event for event in since if isinstance(event, kind)]

    def extended(self, entries: Iterable[Entry]) -> "History":
        """A copy that has these too. Entries never change, so only what holds them is copied."""
        longer = _with_own_fields(self)
        longer.step = self.step and _with_own_fields(self.step)
        longer._by_kind = {kind: list(each) for kind, each in self._by_kind.items()}
        for entry in entries:
            longer.add(entry)
        return longer

    def add(self, entry: Entry) -> None:
        self.entries.append(entry)
        self._by_kind.setdefault(type(entry.event), []).append(entry)
        self._follow_change(entry.event)
        if isinstance(entry.event, events.SnapshotTaken) and not entry.run_id:
            # Such as what a fork inherits, which is no work of the run that is open.
            self.run_start, self.has_committed = self.change, False
        self._follow_files(entry.event)
        self._follow_context(entry.event)
        self._follow_run(entry.event)

    def _follow_change(self, event: events.Event) -> None:
        """Events of format 0001 have only a tree, and the rest of their change follows from the log."""
        if isinstance(event, events.SessionPrepared):
            self.prepared = event
            start = event.start.but(line=self.change and self.change.line)
            forked = self.latest(events.Forked)
            tree = self.snapshot or (forked and forked.tree)
            self.change, self._has_snapshot = start.but(tree=tree or start.tree), bool(tree)
            self.run_start = self.run_start or start
        if not (self.change and self.run_start and self.prepared):
            return
        match event:
            case events.BranchAdopted():
                self.change, self.run_start = (c.but(line=FIRST_LINE) for c in (self.change, self.run_start))
            case events.RunOpened():
                self.run_start, self.snapshot_before_run = self.change, self.snapshot
                self.has_committed = self._is_undoing = False
            case events.SnapshotTaken():
                self.change, self._has_snapshot = event.change or self.change.but(tree=event.tree), True
                self.snapshot_before_run = event.before_run or self.snapshot_before_run
                self.has_committed |= self.has_moved_in_run and bool(
                    self.change.commits or self.change.merging
                )
            case events.RunEnded() if (event.changes or self.has_moved_in_run) and not self._is_undoing:
                self.undoable.append(self.run_start)
            case events.Undone():
                self.change, self._is_undoing = self.undoable.pop().but(tree=event.tree), True
            case events.Redone():
                self.change = event.change
            case events.Merged():
                self.change = event.change or self.change.but(tree=event.tree, upstream=event.parents)
                self._has_snapshot, self.snapshot_before_run = True, event.before_run
                # Any earlier tree lacks the merged commits, and pushing it would revert them.
                self.run_start, self.undoable = self.change.but(tree=event.before_run), []
            case events.Pushed() | events.PushedUndescribed():
                self._follow_push(self.change, event.change or self.change.but(upstream=(event.commit,)))
            case events.CheckoutRebuilt(snapshot_lost=True):
                self.change = self.run_start = self.prepared.start.but(line=self.change.line)
                self._has_snapshot, self.snapshot_before_run, self.undoable = False, None, []

    def _follow_push(self, before: Change, after: Change) -> None:
        """What was pushed stays in the branch's history, so from now on undoing it is a change on top."""
        assert self.run_start
        self.change = after = after.but(line=after.line or FIRST_LINE)
        self.run_start = after.but(tree=self.snapshot_before_run or self.run_start.tree)
        same = list(takewhile(lambda each: each.upstream == before.upstream, reversed(self.undoable)))
        self.undoable = [after.but(tree=each.tree) for each in reversed(same)]

    def _follow_files(self, event: events.Event) -> None:
        match event:
            case events.CallStarted() if event.intent.effect is not Effect.READ:
                self.unsaved.append(event.title)
            case events.TurnBegan():
                self.unsaved.append(f"The work of {event.agent}")
            case events.AdoptionStarted():
                self.unsaved.append(f"Adopt the change of {event.name}")
            case events.CallFinished():
                self.seen |= event.seen
            case events.ProcessStarted():
                self.processes[event.number] = event.title
            case events.ProcessEnded() if event.number in self.processes:
                self.unsaved.append(self.processes.pop(event.number))
            case events.SnapshotTaken():
                self.unsaved = []
            case events.OutputSaved():
                self.outputs[event.name] = event.sha256
            case events.CheckoutPutAway():
                self.is_put_away = True
            case events.CheckoutRebuilt():
                self.unsaved, self.is_put_away = [], False

    def _follow_context(self, event: events.Event) -> None:
        match event:
            case events.Forked():
                self.seen = dict(event.seen)
            case events.Compacted() | events.Shortened(masked=True):
                # A folder's notes came with output that is now gone, so the next read brings them again.
                self.seen = {name: mark for name, mark in self.seen.items() if not name.endswith("/")}

    def _follow_run(self, event: events.Event) -> None:
        match event:
            case events.RunOpened():
                direct = event.order
                self.step = Step(Reply(model="", text="", calls=(direct.call,)), direct) if direct else None
            case events.ModelReplied():
                self.step = Step(event.reply)
            case events.CallStarted() if self.step:
                self.step.started.add(event.call_id)
            case events.CallFinished() if self.step:
                self.step.finished[event.call_id] = event
                self.step.awaited.discard(event.call_id)
            case events.SubagentStarted(call_id=str(call_id)) if self.step:
                self.step.awaited.add(call_id)
            case events.WaitOpened(subagent=None):
                self._wait = event
            case events.WaitSettled() if self.step and self._wait and self._wait.wait_id == event.wait_id:
                if isinstance(need := self._wait.need, Approval | Question):
                    self.step.settled[need.call_id] = (need, event)


def _with_own_fields(original: E) -> E:
    twin = copy(original)
    vars(twin).update(
        {name: copy(each) for name, each in vars(original).items() if isinstance(each, list | dict | set)}
    )
    return twin


def at_hand(session_id: str, history: History) -> dict[Hashable, object]:
    """For `Database.write`, from a caller that has the history already."""
    return {(History, session_id, None): (history.last_seq, history)} if history.entries else {}


def read_history(tx: Transaction, session_id: str, through_seq: int | None = None) -> History:
    """A long log is parsed outside the transaction, which then adds only what has happened since."""
    key, known = (History, session_id, through_seq), History()
    if key in tx.at_hand or ((session := sessions.find(tx, session_id)) and session.last_seq > SHORT_LOG):
        read_through, known = tx.outside(key, partial(_load, session_id, through_seq))
        # Erasing changes earlier events.
        if stored_events.first_of(tx, session_id, read_through, ("erased",)):
            known = History()
    if known.last_seq == through_seq:
        return known
    newer = log.read(tx, session_id, after=known.last_seq)
    return known.extended(each for each in newer if through_seq is None or each.seq <= through_seq)


async def _load(session_id: str, through_seq: int | None, database: Database) -> tuple[int, History]:
    rows = await database.read(lambda tx: stored_events.after(tx, session_id, 0))
    return len(rows), await asyncio.to_thread(History().extended, map(log.entry_of, rows[:through_seq]))
