"""What a repeatable call set out to do, for its next attempt on whichever node."""

from typing import Any

import sqlalchemy as sa

from storage.database import Transaction
from storage.work.tables import call_notes as notes


def keep(tx: Transaction, session_id: str, call_id: str, note: Any) -> None:
    tx.execute(notes.delete().where(notes.c.session_id == session_id, notes.c.call_id == call_id))
    tx.execute(notes.insert().values(session_id=session_id, call_id=call_id, note=note))


def find(tx: Transaction, session_id: str, call_id: str) -> Any:
    query = sa.select(notes.c.note).where(notes.c.session_id == session_id, notes.c.call_id == call_id)
    return tx.execute(query).scalar()
