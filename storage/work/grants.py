"""Grants: approvals that also cover later calls of the same kind."""

from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from storage.database import Transaction
from storage.work.runs import Run
from storage.work.sessions import Session
from storage.work.tables import grants


@dataclass(frozen=True)
class StoredGrant:
    id: int
    project: str
    session_id: str
    """Where it was given. That session's log records what becomes of it."""
    run_id: str | None
    """Set if it is for one run only."""
    project_wide: bool
    effect: str
    prefix: str | None
    host: str | None
    granted_by: Any
    created_at: float
    revoked_at: float | None


# Built once, because every step runs it. See `Transaction.execute`.
_IN_FORCE = (
    grants.select()
    .where(grants.c.project == sa.bindparam("project"), grants.c.revoked_at.is_(None))
    .where(grants.c.project_wide | (grants.c.session_id == sa.bindparam("session_id")))
    .order_by(grants.c.id)
)


def create(
    tx: Transaction, session: Session, effect: str, prefix: str | None, by: Any, host: str | None = None
) -> StoredGrant:
    statement = grants.insert().values(
        project=session.project,
        session_id=session.id,
        effect=effect,
        prefix=prefix,
        host=host,
        granted_by=by,
        created_at=tx.now,
    )
    return tx.one(StoredGrant, statement.returning(grants))


def find(tx: Transaction, grant_id: int) -> StoredGrant | None:
    return tx.first(
        StoredGrant, grants.select().where(grants.c.id == grant_id, grants.c.revoked_at.is_(None))
    )


def in_force(tx: Transaction, project: str, session_id: str | None) -> list[StoredGrant]:
    """The project's grants, and those of one session."""
    return tx.all(StoredGrant, _IN_FORCE, project=project, session_id=session_id)


def widen(tx: Transaction, grant_id: int, by: Any) -> None:
    tx.execute(
        grants.update().where(grants.c.id == grant_id).values(project_wide=True, run_id=None, granted_by=by)
    )


def revoke(tx: Transaction, grant_id: int) -> None:
    tx.execute(grants.update().where(grants.c.id == grant_id).values(revoked_at=tx.now))


def confine_to(tx: Transaction, run: Run) -> None:
    tx.execute(grants.update().where(grants.c.session_id == run.session_id).values(run_id=run.id))


def revoke_for(tx: Transaction, run: Run) -> None:
    of_run = (
        (grants.c.project == run.project)
        & (grants.c.session_id == run.session_id)
        & (grants.c.run_id == run.id)
    )
    tx.execute(grants.update().where(of_run, grants.c.revoked_at.is_(None)).values(revoked_at=tx.now))
