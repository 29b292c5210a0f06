"""What a chat platform delivered, stored before it was acknowledged. A row's key outlives its content."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import sqlalchemy as sa

from storage.chat.tables import inbox
from storage.database import Topic, Transaction


class InboxStatus(StrEnum):
    PENDING = "pending"
    HELD = "held"
    """Until a picker is answered, or a post of ours has its `ts`."""
    UNMATCHED = "unmatched"
    """A reply in a thread that has no session, perhaps because the mention is late."""
    IGNORED = "ignored"
    DONE = "done"
    SET_ASIDE = "set_aside"


@dataclass(frozen=True)
class InboxRow:
    key: str
    lane: str
    """Rows of one lane are handled one at a time, in `ts` order."""
    ts: str
    payload: Any
    status: str
    claims: int
    received_at: float


def find(tx: Transaction, key: str) -> InboxRow | None:
    return tx.first(InboxRow, inbox.select().where(inbox.c.key == key))


def add(tx: Transaction, key: str, lane: str, ts: str, payload: Any) -> None:
    values = {"key": key, "lane": lane, "ts": ts, "payload": payload, "received_at": tx.now}
    tx.execute(inbox.insert().values(status=InboxStatus.PENDING, **values))
    tx.signal(Topic.INBOX)


def pending(tx: Transaction, limit: int) -> list[InboxRow]:
    query = inbox.select().where(inbox.c.status == InboxStatus.PENDING)
    return tx.all(InboxRow, query.order_by(inbox.c.ts).limit(limit))


def count_pending(tx: Transaction) -> int:
    query = sa.select(sa.func.count()).where(inbox.c.status == InboxStatus.PENDING)
    return int(tx.execute(query).scalar_one())


def first_in_lane(tx: Transaction, lane: str, status: InboxStatus) -> InboxRow | None:
    query = inbox.select().where(inbox.c.status == status, inbox.c.lane == lane)
    return tx.first(InboxRow, query.order_by(inbox.c.ts).limit(1))


def count_claim(tx: Transaction, key: str, change: int) -> None:
    _update(tx, key, claims=inbox.c.claims + change)


def settle(tx: Transaction, key: str, status: InboxStatus) -> None:
    cleared: dict[str, Any] = {"payload": {}} if status in (InboxStatus.DONE, InboxStatus.IGNORED) else {}
    _update(tx, key, status=status, claims=0, **cleared)


def reopen(tx: Transaction, key: str, payload: Any) -> None:
    _update(tx, key, status=InboxStatus.PENDING, payload=payload)
    tx.signal(Topic.INBOX)


def release(tx: Transaction, key: str) -> None:
    _release(tx, inbox.c.key == key)


def release_lane(tx: Transaction, lane: str) -> None:
    _release(tx, inbox.c.lane == lane)


def _release(tx: Transaction, rows: sa.ColumnElement[bool]) -> None:
    is_waiting = inbox.c.status.in_([InboxStatus.HELD, InboxStatus.UNMATCHED])
    if tx.execute(inbox.update().where(rows, is_waiting).values(status=InboxStatus.PENDING)).rowcount:
        tx.signal(Topic.INBOX)


def _update(tx: Transaction, key: str, **changes: object) -> None:
    tx.execute(inbox.update().where(inbox.c.key == key).values(**changes))
