"""What the OpenID provider said of each person at their last sign-in."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import sqlalchemy as sa

from storage.console.tables import console_accounts
from storage.database import Transaction


@dataclass(frozen=True)
class Account:
    id: str
    issuer: str
    name: str
    email: str
    is_verified: bool
    groups: Sequence[str]
    person: str | None
    """The name in [people] under which it last got in."""
    signed_in_at: float


def save(tx: Transaction, account: Account) -> None:
    tx.execute(console_accounts.delete().where(console_accounts.c.id == account.id))
    tx.execute(console_accounts.insert().values(asdict(account)))


def find(tx: Transaction, account_id: str) -> Account | None:
    return tx.first(Account, console_accounts.select().where(console_accounts.c.id == account_id))


def every(tx: Transaction) -> list[Account]:
    return tx.all(Account, console_accounts.select().order_by(console_accounts.c.signed_in_at))


def version(tx: Transaction) -> tuple[int, float]:
    """It changes with every sign-in, and when an account is deleted."""
    total = sa.func.sum(console_accounts.c.signed_in_at).label("total")
    row = tx.execute(sa.select(sa.func.count().label("number"), total)).one()
    return row.number, row.total or 0


def prune(tx: Transaction, before: float) -> None:
    tx.execute(console_accounts.delete().where(console_accounts.c.signed_in_at < before))
