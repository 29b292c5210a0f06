"""Where an approver has let outsiders read a project's work. A revoked row stays, as the record."""

from dataclasses import dataclass
from typing import Any

from storage.chat.tables import allowances
from storage.database import Transaction


@dataclass(frozen=True)
class Allowance:
    id: int
    channel: str
    project: str
    outsiders: Any
    allowed_by: Any
    allowed_at: float
    revoked_by: Any
    revoked_at: float | None


def add(tx: Transaction, channel: str, project: str, outsiders: Any, allowed_by: Any) -> Allowance:
    statement = allowances.insert().values(
        channel=channel, project=project, outsiders=outsiders, allowed_by=allowed_by, allowed_at=tx.now
    )
    return tx.one(Allowance, statement.returning(allowances))


def in_force(tx: Transaction, channel: str | None = None) -> list[Allowance]:
    query = allowances.select().where(allowances.c.revoked_at.is_(None)).order_by(allowances.c.id)
    return tx.all(Allowance, query.where(allowances.c.channel == channel) if channel else query)


def revoke(tx: Transaction, allowance_id: int, revoked_by: Any) -> None:
    statement = allowances.update().where(allowances.c.id == allowance_id)
    tx.execute(statement.values(revoked_by=revoked_by, revoked_at=tx.now))


def every(tx: Transaction) -> list[Allowance]:
    return tx.all(Allowance, allowances.select().order_by(allowances.c.id))
