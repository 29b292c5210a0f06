"""Schedules, and what became of each time that one fell due."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any, TypedDict, Unpack

import sqlalchemy as sa

from storage.automation.tables import firings, schedules
from storage.database import Transaction
from storage.work.tables import runs


@dataclass(frozen=True)
class StoredSchedule:
    id: int
    name: str | None
    """Set for those that the config defines."""
    project: str
    channel: str | None
    owner: str
    definition: Any
    due_at: float | None
    """None while it is paused, and once it has no time left."""
    paused: str | None
    """Why."""
    failures: int
    created_at: float


class Changes(TypedDict, total=False):
    name: str | None
    project: str
    channel: str | None
    owner: str
    definition: Any
    due_at: float | None
    paused: str | None
    failures: int


class FiringOutcome(StrEnum):
    STARTED = "started"
    DONE = "done"
    SILENT = "silent"
    FAILED = "failed"
    UNPOSTED = "unposted"
    STOPPED = "stopped"
    MISSED = "missed"
    OVERLAPPED = "overlapped"
    REFUSED = "refused"


@dataclass(frozen=True)
class StoredFiring:
    schedule_id: int
    due_at: float
    outcome: str
    run_id: str | None


def create(tx: Transaction, **values: Unpack[Changes]) -> StoredSchedule:
    return tx.one(StoredSchedule, schedules.insert().values(created_at=tx.now, **values).returning(schedules))


def find(tx: Transaction, schedule_id: int) -> StoredSchedule | None:
    return tx.first(StoredSchedule, schedules.select().where(schedules.c.id == schedule_id))


def update(tx: Transaction, schedule_id: int, **changes: Unpack[Changes]) -> StoredSchedule:
    statement = schedules.update().where(schedules.c.id == schedule_id).values(**changes)
    return tx.one(StoredSchedule, statement.returning(schedules))


def delete(tx: Transaction, schedule_id: int) -> None:
    tx.execute(schedules.delete().where(schedules.c.id == schedule_id))


def configured(tx: Transaction) -> list[StoredSchedule]:
    return tx.all(StoredSchedule, schedules.select().where(schedules.c.name.is_not(None)))


def near(tx: Transaction, *, owner: str | None = None, channel: str | None = None) -> list[StoredSchedule]:
    """Those of this owner, and those that post in this channel."""
    is_here = schedules.c.channel == channel if channel else sa.false()
    query = schedules.select().where(sa.or_(schedules.c.owner == owner, is_here))
    return tx.all(StoredSchedule, query.order_by(schedules.c.id))


def due(tx: Transaction, limit: int) -> list[StoredSchedule]:
    query = schedules.select().where(schedules.c.due_at <= tx.now)
    return tx.all(StoredSchedule, query.order_by(schedules.c.due_at).limit(limit))


def claim(tx: Transaction, schedule: StoredSchedule, next_due_at: float | None) -> bool:
    """The compare-and-swap that makes each due time fire once."""
    unclaimed = schedules.update().where(schedules.c.id == schedule.id, schedules.c.due_at == schedule.due_at)
    return tx.execute(unclaimed.values(due_at=next_due_at)).rowcount == 1


def record(
    tx: Transaction, schedule_id: int, due_at: float, outcome: FiringOutcome, run_id: str | None = None
) -> None:
    tx.execute(
        firings.insert().values(schedule_id=schedule_id, due_at=due_at, outcome=outcome, run_id=run_id)
    )


def conclude(tx: Transaction, firing: StoredFiring, outcome: FiringOutcome) -> None:
    tx.execute(firings.update().where(firings.c.run_id == firing.run_id).values(outcome=outcome))


def last_firing(tx: Transaction, schedule_id: int) -> StoredFiring | None:
    query = firings.select().where(firings.c.schedule_id == schedule_id)
    return tx.first(StoredFiring, query.order_by(firings.c.due_at.desc()).limit(1))


def under_way(tx: Transaction, schedule_id: int) -> StoredFiring | None:
    started = firings.c.outcome == FiringOutcome.STARTED
    query = firings.select().where(started, firings.c.schedule_id == schedule_id)
    return tx.first(StoredFiring, query.order_by(firings.c.due_at.desc()).limit(1))


def just_ended(tx: Transaction) -> list[StoredFiring]:
    has_ended = (firings.c.outcome == FiringOutcome.STARTED) & runs.c.ended_at.is_not(None)
    return tx.all(StoredFiring, sa.select(firings).join(runs, runs.c.id == firings.c.run_id).where(has_ended))
