"""Waits: why a run is parked, until a person or the clock settles it."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from storage.database import Transaction
from storage.ids import new_id
from storage.work.runs import Run
from storage.work.tables import waits


class WaitStatus(StrEnum):
    PENDING = "pending"
    APPROVED = "approved"
    ANSWERED = "answered"
    DENIED = "denied"
    EXPIRED = "expired"
    WITHDRAWN = "withdrawn"


@dataclass(frozen=True)
class Wait:
    id: str
    session_id: str
    run_id: str
    status: str
    need: Any
    votes: list[Any]
    created_at: float
    due_at: float
    """The time of the reminder, and after that of the expiry."""
    expires_at: float


_PENDING = waits.select().where(waits.c.status == WaitStatus.PENDING)


def create(tx: Transaction, run: Run, need: Any, remind_at: float, expires_at: float) -> Wait:
    statement = waits.insert().values(
        id=new_id("wait"),
        session_id=run.session_id,
        run_id=run.id,
        status=WaitStatus.PENDING,
        need=need,
        created_at=tx.now,
        due_at=remind_at,
        expires_at=expires_at,
    )
    return tx.one(Wait, statement.returning(waits))


def find(tx: Transaction, wait_id: str) -> Wait | None:
    return tx.first(Wait, waits.select().where(waits.c.id == wait_id))


def pending(tx: Transaction, session_id: str) -> Wait | None:
    return tx.first(Wait, _PENDING.where(waits.c.session_id == session_id))


def newest_pending(tx: Transaction, limit: int) -> list[Wait]:
    return tx.all(Wait, _PENDING.order_by(waits.c.created_at.desc()).limit(limit))


def due(tx: Transaction, limit: int) -> list[Wait]:
    return tx.all(Wait, _PENDING.where(waits.c.due_at <= tx.now).order_by(waits.c.due_at).limit(limit))


def set_votes(tx: Transaction, wait_id: str, votes: list[Any]) -> None:
    tx.execute(waits.update().where(waits.c.id == wait_id).values(votes=votes))


def mark_reminded(tx: Transaction, wait_id: str) -> None:
    tx.execute(waits.update().where(waits.c.id == wait_id).values(due_at=waits.c.expires_at))


def settle(tx: Transaction, wait_id: str, outcome: WaitStatus) -> bool:
    """The one compare-and-swap that decisions, expiry and withdrawal race through."""
    still_pending = waits.update().where(waits.c.id == wait_id, waits.c.status == WaitStatus.PENDING)
    return tx.execute(still_pending.values(status=outcome)).rowcount == 1
