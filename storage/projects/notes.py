"""Notes that outlast sessions: a project's, or one person's."""

from collections.abc import Collection
from dataclasses import dataclass

import sqlalchemy as sa

from storage.database import Transaction
from storage.projects.tables import notes


@dataclass(frozen=True)
class StoredNote:
    id: int
    project: str | None
    """None for a personal note, which belongs to its author in every project."""
    author: str
    author_name: str
    text: str
    created_at: float


def create(tx: Transaction, project: str | None, author: str, author_name: str, text: str) -> None:
    values = {"project": project, "author": author, "author_name": author_name, "text": text}
    tx.execute(notes.insert().values(**values, created_at=tx.now))


def find(tx: Transaction, note_id: int) -> StoredNote | None:
    return tx.first(StoredNote, notes.select().where(notes.c.id == note_id))


def of_projects(tx: Transaction, projects: Collection[str]) -> list[StoredNote]:
    return _newest_first(tx, notes.c.project.in_(projects))


def of_person(tx: Transaction, ids: Collection[str]) -> list[StoredNote]:
    return _newest_first(tx, notes.c.project.is_(None) & notes.c.author.in_(ids))


def delete(tx: Transaction, note_id: int) -> None:
    tx.execute(notes.delete().where(notes.c.id == note_id))


def _newest_first(tx: Transaction, condition: sa.ColumnElement[bool]) -> list[StoredNote]:
    return tx.all(StoredNote, notes.select().where(condition).order_by(notes.c.id.desc()))
