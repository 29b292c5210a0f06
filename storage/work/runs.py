"""Runs: the work from one request to its answer."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, TypedDict, Unpack

import sqlalchemy as sa

from storage.database import Transaction
from storage.ids import new_id
from storage.keyed import Keyed
from storage.work.sessions import Session
from storage.work.tables import runs


class RunStatus(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    WAITING = "waiting"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"


@dataclass(frozen=True)
class Run:
    id: str
    session_id: str
    project: str
    status: str
    requesters: list[Any]
    """Who started it, then everyone who steered it."""
    is_order: bool
    heard_seq: int
    """Messages up to here are this run's. A later one that it never reads starts the next run."""
    claims: int
    """Attempts since it last made progress."""
    stopped_by: Any
    steps: int
    seconds: float
    usd: float
    changes: list[Any]
    verdict: str | None
    narrowing: Any
    created_at: float
    ended_at: float | None


class Changes(TypedDict, total=False):
    status: RunStatus
    requesters: list[Any]
    heard_seq: int
    claims: int
    stopped_by: Any
    steps: int
    seconds: float
    usd: float
    changes: list[Any]
    verdict: str
    narrowing: Any
    ended_at: float


_rows = Keyed(Run, runs.c.id)
_ACTIVE = runs.select().where(runs.c.session_id == sa.bindparam("session_id"), runs.c.ended_at.is_(None))
_RUNNING_PROJECTS = sa.select(runs.c.project).where(runs.c.status == RunStatus.RUNNING)
_NEWEST = (
    runs.select().where(runs.c.session_id == sa.bindparam("session_id")).order_by(runs.c.created_at.desc())
).limit(1)
_NEWEST_REQUEST = _NEWEST.where(~runs.c.is_order)
_WITH_STATUS = runs.select().where(runs.c.status.in_(sa.bindparam("statuses"))).order_by(runs.c.created_at)
_OLDEST_QUEUED = (
    runs.select()
    .where(runs.c.status == RunStatus.QUEUED, runs.c.project.not_in(sa.bindparam("full")))
    .order_by(runs.c.created_at)
    .limit(1)
)


def create(
    tx: Transaction, session: Session, requesters: list[Any], heard_seq: int, *, is_order: bool = False
) -> Run:
    return _rows.create(
        tx,
        id=new_id("run"),
        session_id=session.id,
        project=session.project,
        status=RunStatus.QUEUED,
        requesters=requesters,
        is_order=is_order,
        heard_seq=heard_seq,
        created_at=tx.now,
    )


def get(tx: Transaction, run_id: str) -> Run:
    return _rows.get(tx, run_id)


def find(tx: Transaction, run_id: str) -> Run | None:
    return _rows.find(tx, run_id)


def active(tx: Transaction, session_id: str) -> Run | None:
    return tx.first(Run, _ACTIVE, session_id=session_id)


def latest(tx: Transaction, session_id: str, *, skip_orders: bool = False) -> Run | None:
    return tx.first(Run, _NEWEST_REQUEST if skip_orders else _NEWEST, session_id=session_id)


def of_session(tx: Transaction, session_id: str) -> list[Run]:
    return tx.all(Run, runs.select().where(runs.c.session_id == session_id).order_by(runs.c.created_at))


def update(tx: Transaction, run_id: str, **changes: Unpack[Changes]) -> Run:
    return _rows.updated(tx, run_id, changes)


def with_status(tx: Transaction, *statuses: RunStatus) -> list[Run]:
    return tx.all(Run, _WITH_STATUS, statuses=statuses)


def running_by_project(tx: Transaction) -> Counter[str]:
    return Counter(tx.execute(_RUNNING_PROJECTS).scalars())


def oldest_queued(tx: Transaction, except_projects: Collection[str]) -> Run | None:
    return tx.first(Run, _OLDEST_QUEUED, full=list(except_projects))
