"""Runs: the work from one request to its answer."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, TypedDict, Unpack

import sqlalchemy as sa

from storage.database import Transaction
from storage.ids import new_id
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


def create(
    tx: Transaction, session: Session, requesters: list[Any], heard_seq: int, *, is_order: bool = False
) -> Run:
    statement = runs.insert().values(
        id=new_id("run"),
        session_id=session.id,
        project=session.project,
        status=RunStatus.QUEUED,
        requesters=requesters,
        is_order=is_order,
        heard_seq=heard_seq,
        created_at=tx.now,
    )
    return tx.one(Run, statement.returning(runs))


def get(tx: Transaction, run_id: str) -> Run:
    return tx.one(Run, runs.select().where(runs.c.id == run_id))


def find(tx: Transaction, run_id: str) -> Run | None:
    return tx.first(Run, runs.select().where(runs.c.id == run_id))


def active(tx: Transaction, session_id: str) -> Run | None:
    return tx.first(Run, runs.select().where(runs.c.session_id == session_id, runs.c.ended_at.is_(None)))


def latest(tx: Transaction, session_id: str, *, skip_orders: bool = False) -> Run | None:
    query = runs.select().where(runs.c.session_id == session_id).order_by(runs.c.created_at.desc()).limit(1)
    return tx.first(Run, query.where(~runs.c.is_order) if skip_orders else query)


def of_session(tx: Transaction, session_id: str) -> list[Run]:
    return tx.all(Run, runs.select().where(runs.c.session_id == session_id).order_by(runs.c.created_at))


def update(tx: Transaction, run_id: str, **changes: Unpack[Changes]) -> Run:
    return tx.one(Run, runs.update().where(runs.c.id == run_id).values(**changes).returning(runs))


def with_status(tx: Transaction, *statuses: RunStatus) -> list[Run]:
    return tx.all(Run, runs.select().where(runs.c.status.in_(statuses)).order_by(runs.c.created_at))


def running_by_project(tx: Transaction) -> Counter[str]:
    return Counter(tx.execute(sa.select(runs.c.project).where(runs.c.status == RunStatus.RUNNING)).scalars())


def oldest_queued(tx: Transaction, except_projects: Collection[str]) -> Run | None:
    query = runs.select().where(runs.c.status == RunStatus.QUEUED, runs.c.project.not_in(except_projects))
    return tx.first(Run, query.order_by(runs.c.created_at).limit(1))
