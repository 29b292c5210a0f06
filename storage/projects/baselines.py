"""The approved pictures of a project's pages. They belong to no session, so retention leaves them."""

from dataclasses import dataclass, fields

import sqlalchemy as sa

from storage.database import Transaction
from storage.projects.tables import baselines

MOST_KEPT = 5
"""For one page: the baseline, and those before it."""


@dataclass(frozen=True)
class BaselinePage:
    project: str
    check_name: str
    name: str


@dataclass(frozen=True)
class Baseline:
    sha256: str
    png: bytes
    approved_by: str
    private_to: str | None
    """The private session that it came from. No other may be shown the picture."""


def of(tx: Transaction, page: BaselinePage) -> list[Baseline]:
    """The current one first."""
    query = sa.select(*(baselines.c[field.name] for field in fields(Baseline))).where(_is(page))
    return tx.all(Baseline, query.order_by(baselines.c.version.desc()))


def current_sha256(tx: Transaction, page: BaselinePage) -> str | None:
    query = sa.select(baselines.c.sha256).where(_is(page)).order_by(baselines.c.version.desc())
    return tx.execute(query.limit(1)).scalar()


def adopt(tx: Transaction, page: BaselinePage, baseline: Baseline) -> None:
    latest = tx.execute(sa.select(sa.func.max(baselines.c.version)).where(_is(page))).scalar()
    version = (latest or 0) + 1
    tx.execute(baselines.insert().values(**vars(page), **vars(baseline), version=version, created_at=tx.now))
    tx.execute(baselines.delete().where(_is(page), baselines.c.version <= version - MOST_KEPT))


def _is(page: BaselinePage) -> sa.ColumnElement[bool]:
    return sa.and_(*(baselines.c[column] == value for column, value in vars(page).items()))
