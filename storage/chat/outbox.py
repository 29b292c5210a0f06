"""What the chat should show. A row is the latest wanted state of one thing, never a queue of edits."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any, TypedDict, Unpack

from storage.chat.tables import outbox
from storage.database import Topic, Transaction


class OutboxStatus(StrEnum):
    PENDING = "pending"
    SENDING = "sending"
    """It may or may not have reached the platform."""
    DONE = "done"
    FAILED = "failed"


@dataclass(frozen=True)
class OutboxRow:
    id: int
    key: str
    lane: str
    urgency: int
    payload: Any
    version: int
    sent_version: int | None
    status: str
    marker: str | None
    """What to look for in the chat when unsure whether it arrived."""
    remote_id: str | None
    error: str | None
    claims: int
    due_since: float
    attempted_at: float | None


class Changes(TypedDict, total=False):
    urgency: int
    payload: Any
    version: int
    sent_version: int
    status: OutboxStatus
    marker: str | None
    remote_id: str | None
    error: str | None
    claims: int
    due_since: float
    attempted_at: float | None


def find(tx: Transaction, key: str) -> OutboxRow | None:
    return tx.first(OutboxRow, outbox.select().where(outbox.c.key == key))


def get(tx: Transaction, key: str) -> OutboxRow:
    return tx.one(OutboxRow, outbox.select().where(outbox.c.key == key))


def put(tx: Transaction, key: str, lane: str, urgency: int, payload: Any) -> None:
    row = find(tx, key)
    if row is None:
        values = {"key": key, "lane": lane, "urgency": urgency, "payload": payload, "due_since": tx.now}
        tx.execute(outbox.insert().values(status=OutboxStatus.PENDING, **values))
    elif row.payload == payload:
        return
    elif row.status in (OutboxStatus.DONE, OutboxStatus.FAILED):
        update(tx, key, status=OutboxStatus.PENDING, due_since=tx.now, claims=0)
    if row:
        update(tx, key, urgency=urgency, payload=payload, version=row.version + 1)
    tx.signal(Topic.OUTBOX)


def update(tx: Transaction, key: str, **changes: Unpack[Changes]) -> None:
    tx.execute(outbox.update().where(outbox.c.key == key).values(**changes))


def unfinished(tx: Transaction, limit: int) -> list[OutboxRow]:
    """The most urgent first, then the longest due."""
    query = outbox.select().where(outbox.c.status.in_([OutboxStatus.PENDING, OutboxStatus.SENDING]))
    return tx.all(OutboxRow, query.order_by(outbox.c.urgency, outbox.c.due_since, outbox.c.id).limit(limit))
