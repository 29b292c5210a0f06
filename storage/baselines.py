"""The approved pictures of a project's pages. They belong to no session, so retention leaves them."""

from dataclasses import dataclass

import sqlalchemy as sa

from storage.database import Transaction
from storage.tables import baselines

MOST_KEPT = 5
"""For one page: the baseline, and those before it."""


@dataclass(frozen=True)
class Page:
    project: str
    check_name: str
    name: str


@dataclass(frozen=True)
class Baseline:
    version: int
    sha256: str


def of(tx: Transaction, page: Page) -> list[Baseline]:
    """The current one first."""
    query = sa.select(baselines.c.version, baselines.c.sha256).where(_is(page))
    return tx.all(Baseline, query.order_by(baselines.c.version.desc()))


def picture(tx: Transaction, page: Page, version: int) -> bytes:
    query = sa.select(baselines.c.png).where(_is(page), baselines.c.version == version)
    return bytes(tx.execute(query).scalar_one())


def adopt(tx: Transaction, page: Page, sha256: str, png: bytes, approved_by: str) -> None:
    version = max((each.version for each in of(tx, page)), default=0) + 1
    values = {"version": version, "sha256": sha256, "png": png, "approved_by": approved_by}
    tx.execute(baselines.insert().values(**vars(page), **values, created_at=tx.now))
    tx.execute(baselines.delete().where(_is(page), baselines.c.version <= version - MOST_KEPT))


def _is(page: Page) -> sa.ColumnElement[bool]:
    return sa.and_(*(baselines.c[column] == value for column, value in vars(page).items()))
