"""Counts for the metrics. Each reads an index, or only the rows that are new."""

from dataclasses import dataclass

import sqlalchemy as sa

from storage.automation.tables import webhook_messages
from storage.chat.inbox import InboxStatus
from storage.chat.outbox import OutboxStatus
from storage.chat.tables import inbox, outbox
from storage.database import Transaction
from storage.work.runs import RunStatus
from storage.work.tables import runs, usage, waits
from storage.work.waits import WaitStatus

ACTIVE = (RunStatus.QUEUED, RunStatus.RUNNING, RunStatus.WAITING)
_SIZE = sa.func.count().label("size")


@dataclass(frozen=True)
class Backlog:
    size: int
    oldest_at: float | None


@dataclass(frozen=True)
class Spent:
    project: str
    last_id: int
    input_tokens: int
    cached_tokens: int
    output_tokens: int
    usd: float


def active_runs(tx: Transaction) -> dict[tuple[str, str], int]:
    """By project and status."""
    query = sa.select(runs.c.project, runs.c.status, _SIZE).where(runs.c.status.in_(ACTIVE))
    query = query.group_by(runs.c.project, runs.c.status)
    return {(row.project, row.status): row.size for row in tx.execute(query)}


def pending_waits(tx: Transaction) -> dict[tuple[str, str], Backlog]:
    """By project and kind. The kind is matched as text: PostgreSQL can't look into JSON that has a NUL."""
    need = sa.cast(waits.c.need, sa.Text)
    kind = sa.case(
        *((need.contains(f'"kind": "{each}"'), each) for each in ("approval", "question")), else_="budget"
    )
    rows = (
        sa.select(runs.c.project, kind.label("kind"), waits.c.created_at)
        .where(waits.c.status == WaitStatus.PENDING, runs.c.id == waits.c.run_id)
        .subquery()
    )
    query = sa.select(rows.c.project, rows.c.kind, _SIZE, sa.func.min(rows.c.created_at).label("oldest_at"))
    query = query.group_by(rows.c.project, rows.c.kind)
    return {(row.project, row.kind): Backlog(row.size, row.oldest_at) for row in tx.execute(query)}


def backlogs(tx: Transaction) -> dict[str, Backlog]:
    unsent = outbox.c.status.in_([OutboxStatus.PENDING, OutboxStatus.SENDING])
    return {
        "inbox": _backlog(tx, inbox.c.received_at, inbox.c.status == InboxStatus.PENDING),
        "outbox": _backlog(tx, outbox.c.due_since, unsent),
        "webhooks": _backlog(tx, webhook_messages.c.created_at),
    }


def spent(tx: Transaction, since: float, after_id: int) -> list[Spent]:
    summed = ("input_tokens", "cached_tokens", "output_tokens", "usd")
    query = sa.select(
        usage.c.project,
        sa.func.max(usage.c.id).label("last_id"),
        *(sa.func.coalesce(sa.func.sum(usage.c[name]), 0).label(name) for name in summed),
    )
    return tx.all(Spent, query.where(usage.c.id > after_id, usage.c.at >= since).group_by(usage.c.project))


def _backlog(tx: Transaction, time: sa.Column[float], *conditions: sa.ColumnElement[bool]) -> Backlog:
    query = sa.select(_SIZE, sa.func.min(time).label("oldest_at"))
    return tx.one(Backlog, query.where(*conditions))
