"""Which node works on each session, and whose disk has its files. Empty on SQLite."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

import sqlalchemy as sa

from storage.cluster import nodes, tables
from storage.cluster.tables import placements
from storage.database import Transaction
from storage.work import sessions
from storage.work import tables as work_tables
from storage.work.runs import RunStatus
from storage.work.tables import runs


@dataclass(frozen=True)
class Placement:
    session_id: str
    node_id: str
    """The only node that may claim it."""
    holder_id: str | None
    """The only node whose checkout is current."""
    tree: str | None
    """The latest state of its files that is in object storage."""
    saved_seq: int
    """How far its log had got then."""


def find(tx: Transaction, session_id: str) -> Placement | None:
    return tx.first(Placement, placements.select().where(placements.c.session_id == session_id))


def among(tx: Transaction, session_ids: Collection[str]) -> list[Placement]:
    wanted = sa.literal(list(session_ids), sa.ARRAY(sa.Text))
    return tx.all(Placement, placements.select().where(placements.c.session_id == sa.any_(wanted)))


def place(tx: Transaction, session_id: str, fallback: str) -> str:
    """Where it is, else where its files or its parent are, else on the least busy node that is up."""
    up = [node.id for node in nodes.up(tx) if not node.is_draining] or [fallback]
    current, session = find(tx, session_id), sessions.get(tx, session_id)
    if current and current.node_id in up:
        return current.node_id
    parent = find(tx, session.parent_id) if session.parent_id else None
    near = [each for each in (current and current.holder_id, parent and parent.node_id) if each in up]
    chosen = str(near[0]) if near else min(up, key=Counter(running(tx).values()).__getitem__)
    if current:
        _update(tx, session_id, node_id=chosen)
        # From this moment, the worker on the node that it leaves can't write.
        sessions.update(tx, session_id, epoch=session.epoch + 1)
    else:
        tx.execute(placements.insert().values(session_id=session_id, node_id=chosen))
    return chosen


def running(tx: Transaction) -> dict[str, str]:
    """The node of each session that has a running run."""
    query = sa.select(placements.c.session_id, placements.c.node_id).where(
        placements.c.session_id == runs.c.session_id, runs.c.status == RunStatus.RUNNING
    )
    return {row.session_id: row.node_id for row in tx.execute(query)}


def running_elsewhere(tx: Transaction, node_id: str) -> set[str]:
    """The running sessions that another node looks after."""
    others = {node.id for node in nodes.up(tx)} - {node_id}
    return {session_id for session_id, home in running(tx).items() if home in others}


def hold(tx: Transaction, session_id: str, node_id: str) -> None:
    _update(tx, session_id, holder_id=node_id)


def note_saved(tx: Transaction, session_id: str, tree: str) -> None:
    _update(tx, session_id, tree=tree, saved_seq=sessions.get(tx, session_id).last_seq)


def is_at(node_id: str | None) -> sa.ColumnElement[bool]:
    """Of rows of `sessions`: those on this node, or with None, those on no node that is still known."""
    own = placements.c.session_id == work_tables.sessions.c.id
    if node_id:
        return sa.exists().where(own, placements.c.node_id == node_id)
    return ~sa.exists().where(own, placements.c.node_id == tables.nodes.c.id)


def _update(tx: Transaction, session_id: str, **changes: str | int) -> None:
    tx.execute(placements.update().where(placements.c.session_id == session_id).values(**changes))
