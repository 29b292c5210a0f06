"""Comments on lines that their author has yet to send. Every query names the author."""

from collections.abc import Collection
from dataclasses import asdict, dataclass

import sqlalchemy as sa

from storage.console.tables import draft_comments
from storage.database import Transaction

_columns = draft_comments.c


@dataclass(frozen=True)
class DraftComment:
    id: str
    session_id: str
    author: str
    tree: str
    """The snapshot or commit whose lines they are."""
    path: str
    side: str
    first_line: int
    last_line: int
    code: str
    text: str
    created_at: float


def add(tx: Transaction, comment: DraftComment) -> None:
    tx.execute(draft_comments.insert().values(asdict(comment)))


def of_author(tx: Transaction, session_id: str, author: str) -> list[DraftComment]:
    query = draft_comments.select().where(_own(session_id, author))
    return tx.all(DraftComment, query.order_by(_columns.created_at, _columns.id))


def reword(tx: Transaction, session_id: str, author: str, comment_id: str, text: str) -> bool:
    statement = draft_comments.update().where(_own(session_id, author), _columns.id == comment_id)
    return tx.execute(statement.values(text=text).returning(_columns.id)).first() is not None


def remove(tx: Transaction, session_id: str, author: str, ids: Collection[str]) -> None:
    tx.execute(draft_comments.delete().where(_own(session_id, author), _columns.id.in_(ids)))


def _own(session_id: str, author: str) -> sa.ColumnElement[bool]:
    return (_columns.session_id == session_id) & (_columns.author == author)
