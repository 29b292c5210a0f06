"""Typed access to a session's log."""

from dataclasses import dataclass

from pydantic import TypeAdapter

from core.sessions.events import (
    CallFinished,
    CallStarted,
    Event,
    MessageReceived,
    ModelReplied,
    OrderPlaced,
    SessionPrepared,
    SnapshotTaken,
)
from core.sessions.mirroring import reflection
from storage.database import Transaction
from storage.work import events, run_facts
from storage.work.runs import Run

_parse = TypeAdapter[Event](Event).validate_json
_ROUTINE = (SessionPrepared, ModelReplied, CallStarted, CallFinished, SnapshotTaken)
# Any other result of an order comes with the end of its run.
_SHOWN_AT_ONCE = ("pushed", "artifact_changed")


@dataclass(frozen=True)
class Entry:
    seq: int
    run_id: str | None
    at: float
    event: Event


def append(tx: Transaction, session_id: str, run_id: str | None, event: Event) -> int:
    if mirrored := reflection(tx, session_id, event):
        record(tx, *mirrored)
    data, is_news = event.model_dump_json(), not isinstance(event, _ROUTINE)
    return events.append(tx, session_id, run_id, event.kind, data, is_news=is_news)


def record(tx: Transaction, run: Run, *happened: Event) -> None:
    for event in happened:
        append(tx, run.session_id, run.id, event)


def read(tx: Transaction, session_id: str, after: int = 0) -> list[Entry]:
    return [entry_of(row) for row in events.after(tx, session_id, after)]


def entry_of(row: events.StoredEvent) -> Entry:
    return Entry(row.seq, row.run_id, row.at, _parse(row.data))


def messages(tx: Transaction, session_id: str, after: int) -> list[MessageReceived]:
    rows = events.after(tx, session_id, after, kind="message")
    return [MessageReceived.model_validate_json(row.data) for row in rows]


def orders(tx: Transaction, session_id: str, after: int) -> dict[int, OrderPlaced]:
    rows = events.after(tx, session_id, after, kind="order_placed")
    return {row.seq: OrderPlaced.model_validate_json(row.data) for row in rows}


def has_shown_result(tx: Transaction, run: Run) -> bool:
    """Whether it is an order that people take for done, although its run has yet to end."""
    return run.is_order and any(run_facts.last_event(tx, run, kind) for kind in _SHOWN_AT_ONCE)
