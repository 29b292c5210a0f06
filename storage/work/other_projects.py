"""The projects besides its own that a session has drawn on. Its sub-agents' count as its own."""

from dataclasses import dataclass

import sqlalchemy as sa

from storage.database import Transaction
from storage.work.sessions import mark_stale
from storage.work.tables import other_projects


@dataclass(frozen=True)
class OtherProject:
    session_id: str
    project: str
    branch: str | None
    commit_id: str | None
    """With `branch`, what the session's read-only copy holds, if it has one."""


_OF_SESSION = (
    other_projects.select()
    .where(other_projects.c.session_id == sa.bindparam("wanted"))
    .order_by(other_projects.c.project)
)


def of_session(tx: Transaction, session_id: str) -> list[OtherProject]:
    return tx.all(OtherProject, _OF_SESSION, wanted=session_id)


def put(tx: Transaction, row: OtherProject) -> None:
    same = (other_projects.c.session_id == row.session_id) & (other_projects.c.project == row.project)
    tx.execute(other_projects.delete().where(same))
    tx.execute(other_projects.insert().values(**vars(row)))
    mark_stale(tx, row.session_id)
