"""The sessions that may borrow from a project's mirror."""

import sqlalchemy as sa

from storage.database import Transaction
from storage.work.tables import runs, sessions


def last_seqs(tx: Transaction, project: str) -> dict[str, int]:
    query = sa.select(sessions.c.id, sessions.c.last_seq).where(sessions.c.project == project)
    return {row.id: row.last_seq for row in tx.execute(query)}


def with_open_runs(tx: Transaction, project: str) -> list[str]:
    query = sa.select(runs.c.session_id).where(runs.c.project == project, runs.c.ended_at.is_(None))
    return list(tx.execute(query).scalars())
