"""The work of erasing that is still to do, and the logs of the sessions that are gone."""

import sqlite3
from collections.abc import Collection, Sequence
from contextlib import closing
from dataclasses import dataclass

import sqlalchemy as sa

from storage.database import Topic, Transaction
from storage.erasing.tables import erased_logs, erasure_requests, leftovers, leftovers_cleared
from storage.ids import new_id
from storage.work.events import StoredEvent
from storage.work.sessions import Session

# Writers wait for as long as a checkpoint does.
CHECKPOINT_SECONDS = 0.05


@dataclass(frozen=True)
class ErasureRequest:
    id: str
    session_id: str
    asked_by: str
    people: list[str]
    """The ids of the person whose words are to go. With none, the whole session goes."""
    created_at: float


@dataclass(frozen=True)
class Leftover:
    """What no transaction can remove. Every node works through each of these once."""

    id: str
    session_id: str | None
    """None if there is only the database's own file to see to."""
    is_whole: bool
    inputs: list[str]
    """Digests of attached files' names."""
    conversations: list[str]
    """Another agent's own names for them."""
    blobs: list[str]
    created_at: float


@dataclass(frozen=True)
class Chain:
    project: str
    events: Sequence[StoredEvent]
    length: int
    last_hash: str


def request(tx: Transaction, session_id: str, asked_by: str, people: Collection[str] = ()) -> None:
    values = {"session_id": session_id, "asked_by": asked_by, "people": list(people)}
    tx.execute(erasure_requests.insert().values(id=new_id("erase"), created_at=tx.now, **values))
    tx.signal(Topic.ERASURES)


def requests(tx: Transaction) -> list[ErasureRequest]:
    return tx.all(ErasureRequest, erasure_requests.select().order_by(erasure_requests.c.created_at))


def close_request(tx: Transaction, request_id: str) -> None:
    tx.execute(erasure_requests.delete().where(erasure_requests.c.id == request_id))


def leave(
    tx: Transaction,
    session_id: str | None = None,
    *,
    is_whole: bool = False,
    inputs: Collection[str] = (),
    conversations: Collection[str] = (),
    blobs: Collection[str] = (),
) -> None:
    lists = {"inputs": list(inputs), "conversations": list(conversations), "blobs": list(blobs)}
    values = {"session_id": session_id, "is_whole": is_whole, **lists}
    tx.execute(leftovers.insert().values(id=new_id("left"), created_at=tx.now, **values))
    tx.signal(Topic.ERASURES)


def left_for(tx: Transaction, node_id: str | None) -> list[Leftover]:
    cleared = sa.select(leftovers_cleared.c.leftover_id).where(leftovers_cleared.c.node_id == node_id)
    return tx.all(Leftover, leftovers.select().where(leftovers.c.id.not_in(cleared)))


def note_cleared(tx: Transaction, leftover: Leftover, node_id: str | None) -> None:
    """With other nodes the row stays, for those that are down."""
    if not (node_id and leftover.session_id):
        tx.execute(leftovers.delete().where(leftovers.c.id == leftover.id))
    elif leftover in left_for(tx, node_id):
        tx.execute(leftovers_cleared.insert().values(leftover_id=leftover.id, node_id=node_id))


def keep_log(tx: Transaction, session: Session, log: Sequence[StoredEvent]) -> None:
    values = {"project": session.project, "events": [vars(each) for each in log], "last_hash": log[-1].hash}
    tx.execute(erased_logs.insert().values(session_id=session.id, created_at=tx.now, **values))


def kept_log(tx: Transaction, session_id: str) -> Chain | None:
    row = tx.execute(erased_logs.select().where(erased_logs.c.session_id == session_id)).first()
    if not row:
        return None
    return Chain(row.project, [StoredEvent(**each) for each in row.events], len(row.events), row.last_hash)


def erased_ids(tx: Transaction, project: str | None) -> list[str]:
    query = sa.select(erased_logs.c.session_id).order_by(erased_logs.c.created_at)
    return list(tx.execute(query.where(erased_logs.c.project == project) if project else query).scalars())


def prune(tx: Transaction, before: float) -> None:
    tx.execute(erased_logs.delete().where(erased_logs.c.created_at < before))
    was_cleared = leftovers.c.id.in_(sa.select(leftovers_cleared.c.leftover_id))
    tx.execute(leftovers.delete().where(leftovers.c.created_at < before, was_cleared))


def empty_write_ahead_log(url: str) -> bool:
    """SQLite's holds the old pages. False if a long read, such as a backup's, still needs them."""
    with closing(sqlite3.connect(sa.make_url(url).database or "", timeout=CHECKPOINT_SECONDS)) as connection:
        is_busy, _, _ = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    return not is_busy
