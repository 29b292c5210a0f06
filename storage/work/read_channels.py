"""The channels that a session has read beyond its own thread. Sub-agents' and companions' are the root's."""

from dataclasses import dataclass

from storage.database import Transaction
from storage.work.sessions import mark_stale
from storage.work.tables import read_channels


@dataclass(frozen=True)
class ReadChannel:
    session_id: str
    channel: str
    is_private: bool
    """It was private, and not the session's own."""


def of_session(tx: Transaction, session_id: str) -> list[ReadChannel]:
    return tx.all(ReadChannel, read_channels.select().where(read_channels.c.session_id == session_id))


def add(tx: Transaction, row: ReadChannel) -> None:
    """With the session locked. What was once read as private stays so."""
    same = (read_channels.c.session_id == row.session_id) & (read_channels.c.channel == row.channel)
    if not tx.first(ReadChannel, read_channels.select().where(same)):
        tx.execute(read_channels.insert().values(**vars(row)))
    elif row.is_private:
        tx.execute(read_channels.update().where(same).values(is_private=True))
    mark_stale(tx, row.session_id)
