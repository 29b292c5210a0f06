"""Each project's accepted setup: the draft that an admin chose with Use this setup."""

from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from storage.database import Transaction
from storage.projects.tables import accepted_setups


@dataclass(frozen=True)
class AcceptedSetup:
    project: str
    draft: dict[str, Any]
    """As a TOML file would hold it."""
    accepted_by: str
    """Their names, for people."""
    session_id: str
    """Whose log has the card and the click. The setup outlives that session."""
    accepted_at: float


# Built once, because every step runs it. See `Transaction.execute`.
_OF_PROJECT = accepted_setups.select().where(accepted_setups.c.project == sa.bindparam("project"))


def find(tx: Transaction, project: str) -> AcceptedSetup | None:
    return tx.first(AcceptedSetup, _OF_PROJECT, project=project)


def accept(tx: Transaction, project: str, draft: dict[str, Any], by: str, session_id: str) -> None:
    """In place of any earlier one."""
    drop(tx, project)
    values = {"project": project, "draft": draft, "accepted_by": by, "session_id": session_id}
    tx.execute(accepted_setups.insert().values(**values, accepted_at=tx.now))


def drop(tx: Transaction, project: str) -> None:
    tx.execute(accepted_setups.delete().where(accepted_setups.c.project == project))
