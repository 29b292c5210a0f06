"""The one way in which anything is erased: a message, a person's words, or a whole session.

The rows are read, their new content is worked out with no transaction open, and one transaction writes it
all, unless something has changed meanwhile. That also notes which files are to go: see `leftovers`.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from core.erasing.leftovers import digest_of
from core.erasing.revisions import Revise, WithoutPeople
from core.erasing.rewriting import Rewriter, entries_of, skeleton
from core.erasing.scrubbing import MARK
from core.sessions import log
from core.sessions.events import CallFinished, Erased, ErasureCause, Outcome, TurnBegan, TurnEnded
from core.sessions.history import History
from core.sessions.lifecycle import SERVICE, Lifecycle
from core.sessions.log import Entry
from core.sessions.needs import Approval, parse_need
from storage.database import Database, Transaction
from storage.erasing import copies, erasures
from storage.erasing.copies import Copy
from storage.erasing.erasures import ErasureRequest
from storage.work import events, runs, sessions, subagents, waits
from storage.work.events import StoredEvent
from storage.work.runs import RunStatus
from storage.work.sessions import Session
from storage.work.waits import WaitStatus

ATTEMPTS = 5
NOT_RUN = "Not run: it used words that someone has since taken back."
CUT_OFF = "Broken off, with an unknown outcome: it used words that someone has since taken back."
WITHDRAWN = "took back words that it used"


@dataclass(frozen=True)
class _Order:
    session_id: str
    revise: Revise
    by: str
    cause: ErasureCause
    is_whole: bool = False


@dataclass(frozen=True)
class _Rows:
    """All that may hold the words, but for the logs, which change only when their sessions do."""

    family: list[Session]
    """The session, then its sub-agents'."""
    heirs: list[Session]
    copies: list[Copy]


@dataclass(frozen=True)
class _NewLog:
    session: Session
    chain: list[StoredEvent]
    last_hash: str
    changed: tuple[int, ...]
    spoilt_calls: tuple[CallFinished, ...] = ()
    """The results of the unfinished calls whose arguments changed."""
    may_finish_call: bool = False
    """Its worker is in a call that is none the worse for this."""
    conversations: frozenset[str] = frozenset()
    """Those that another agent has kept."""


@dataclass(frozen=True)
class _Plan:
    rewriter: Rewriter
    logs: list[_NewLog]
    erased_logs: list[_NewLog]
    copies: list[Copy]


@dataclass(frozen=True)
class Eraser:
    database: Database
    lifecycle: Lifecycle

    async def revise(self, session_id: str, revise: Revise, by: str, cause: ErasureCause) -> None:
        """Doing it again changes nothing."""
        await self._erase(_Order(session_id, revise, by, cause), lambda _: None)

    async def carry_out(self, request: ErasureRequest) -> None:
        revise = WithoutPeople(request.people or None)
        order = _Order(request.session_id, revise, request.asked_by, "forgotten", is_whole=not request.people)
        await self._erase(order, lambda tx: erasures.close_request(tx, request.id))

    async def _erase(self, order: _Order, also: Callable[[Transaction], None]) -> None:
        def write(seen: _Rows, plan: _Plan | None, is_last: bool, tx: Transaction) -> bool:
            if (rows := _read_rows(tx, order)) != seen:
                if not is_last:
                    return False
                # A run that never rests must not put this off for ever.
                plan = _plan(order, rows, _read_logs(tx, rows), plan)
            if plan:
                self._apply(tx, order, plan)
            also(tx)
            return True

        plan = None
        for attempt in range(1, ATTEMPTS + 1):
            rows, logs = await self.database.read(
                lambda tx: (it := _read_rows(tx, order), _read_logs(tx, it))
            )
            plan = await asyncio.to_thread(_plan, order, rows, logs, plan)
            if await self.database.write(partial(write, rows, plan, attempt == ATTEMPTS)):
                return

    def _apply(self, tx: Transaction, order: _Order, plan: _Plan) -> None:
        rewriter = plan.rewriter
        for copy in plan.copies:
            copies.overwrite(tx, copy)
        copies.delete_overviews(tx)
        for new in reversed(plan.erased_logs):
            _delete_session(tx, order, new)
        # All are chained anew first, because what a sub-agent's log is given goes into its parent's too.
        for new in (each for each in plan.logs if each.changed):
            events.rewrite(
                tx, new.session.id, [it for it in new.chain if it.seq >= new.changed[0]], new.last_hash
            )
            log.append(tx, new.session.id, None, Erased(by=order.by, cause=order.cause, events=new.changed))
            sessions.update(tx, new.session.id, active_at=new.session.active_at)
        for new in plan.logs if rewriter.has_loss else ():
            session_id = new.session.id
            blobs = copies.take_inputs(tx, session_id, rewriter.files)
            blobs += copies.take_artifacts(tx, session_id, rewriter.images)
            inputs = [digest_of(name) for name in rewriter.files]
            erasures.leave(tx, session_id, inputs=inputs, conversations=new.conversations, blobs=blobs)
            self._interrupt(tx, new, plan)
        self.lifecycle.admit(tx)

    def _interrupt(self, tx: Transaction, new: _NewLog, plan: _Plan) -> None:
        """Nothing that was begun with the old words may be recorded, or approved."""
        if not (run := runs.active(tx, new.session.id)):
            return
        if wait := waits.pending(tx, run.session_id):
            is_changed = any(each.table == "waits" and each.key == (wait.id,) for each in plan.copies)
            if new.spoilt_calls or (is_changed and isinstance(parse_need(wait.need), Approval)):
                self.lifecycle.resume(tx, wait, WaitStatus.WITHDRAWN, [SERVICE], WITHDRAWN)
        log.record(tx, run, *new.spoilt_calls)
        if run.status == RunStatus.RUNNING and not new.may_finish_call:
            # Its worker can't write any more, and another starts from the log, as after a restart.
            sessions.update(tx, run.session_id, epoch=new.session.epoch + 1)
            runs.update(tx, run.id, claims=max(run.claims - 1, 0))
            self.lifecycle.jobs.enqueue(tx, run.session_id)


def _read_rows(tx: Transaction, order: _Order) -> _Rows:
    def with_subagents(root_id: str) -> list[Session]:
        return [sessions.get(tx, each) for each in (root_id, *sorted(subagents.session_ids(tx, root_id)))]

    if not sessions.find(tx, order.session_id):
        return _Rows([], [], [])
    family = with_subagents(order.session_id)
    heirs = [each for heir in copies.heirs(tx, order.session_id) for each in with_subagents(heir)]
    staying = heirs if order.is_whole else family + heirs
    return _Rows(family, heirs, copies.of_sessions(tx, [each.id for each in staying]))


def _read_logs(tx: Transaction, rows: _Rows) -> dict[str, list[StoredEvent]]:
    return {each.id: events.after(tx, each.id, 0) for each in (*rows.family, *rows.heirs)}


def _plan(
    order: _Order, rows: _Rows, logs: dict[str, list[StoredEvent]], earlier: _Plan | None
) -> _Plan | None:
    if not rows.family:
        return None
    root = rows.family[0]
    rewriter = Rewriter.of(root, entries_of(logs[root.id]), order.revise, is_whole=order.is_whole)
    if not (rewriter.revised or order.is_whole):
        return None
    if earlier:
        rewriter.scrubber.learn_from(earlier.rewriter.scrubber)
    later = [each for each in rows.heirs if each.created_at >= rewriter.since]
    gone, staying = (rows.family, later) if order.is_whole else ([], rows.family + later)
    scrubbed = (replace(it, value=rewriter.scrubber.json(it.value, it.column)) for it in rows.copies)
    return _Plan(
        rewriter,
        [_rewritten(each, logs[each.id], rewriter) for each in staying],
        [_chained(each, logs[each.id], {it.seq: skeleton(it) for it in logs[each.id]}) for each in gone],
        [new for new, old in zip(scrubbed, rows.copies, strict=True) if new != old],
    )


def _rewritten(session: Session, stored: list[StoredEvent], rewriter: Rewriter) -> _NewLog:
    by_seq, changed, before, after = {each.seq: each for each in stored}, {}, History(), History()
    for entry in entries_of(stored):
        event = rewriter.event(session, entry)
        if event != entry.event:
            changed[entry.seq] = replace(by_seq[entry.seq], data=event.model_dump_json())
        before.add(entry)
        after.add(Entry(entry.seq, entry.run_id, entry.at, event))
    conversations = frozenset(filter(None, (each.conversation for each in after.all(TurnEnded))))
    new = replace(_chained(session, stored, changed), conversations=conversations)
    if not (before.step and after.step):
        return new
    step, calls = after.step, after.step.open_calls
    spoilt = tuple(
        CallFinished(call_id=call.id, outcome=Outcome.INTERRUPTED, text=CUT_OFF)
        if call.id in step.started
        else CallFinished(call_id=call.id, outcome=Outcome.DENIED, text=NOT_RUN)
        for call in calls
        if call not in before.step.open_calls
    )
    is_another_agent = after.latest(TurnBegan) is not None
    is_in_call = any(call.id in step.started and call.name != "compact" for call in calls)
    # Another agent goes on from its own conversation when its call is over.
    return replace(new, spoilt_calls=spoilt, may_finish_call=is_in_call and not (spoilt or is_another_agent))


def _chained(session: Session, stored: list[StoredEvent], changed: dict[int, StoredEvent]) -> _NewLog:
    return _NewLog(session, *events.rechained(session, stored, changed), tuple(changed))


def _delete_session(tx: Transaction, order: _Order, new: _NewLog) -> None:
    session, erased = new.session, Erased(by=order.by, cause=order.cause, events=new.changed)
    last = StoredEvent(
        session.id, session.last_seq + 1, None, tx.now, erased.kind, erased.model_dump_json(), ""
    )
    erasures.keep_log(tx, session, [*new.chain, replace(last, hash=last.hash_after(new.last_hash))])
    erasures.leave(tx, session.id, is_whole=True, blobs=copies.take_session(tx, session.id, MARK))
