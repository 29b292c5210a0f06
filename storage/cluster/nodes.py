"""The nodes that share a database, and the leases that they hold. Both tables stay empty on SQLite."""

from dataclasses import asdict, dataclass

import sqlalchemy as sa

from storage.cluster.tables import leases, nodes
from storage.database import Topic, Transaction
from storage.ids import new_id


@dataclass(frozen=True)
class StoredNode:
    id: str
    """Names a data folder, and so outlives a restart."""
    process: str
    """New at each start."""
    host: str
    bucket: str | None
    lease_seconds: float
    is_up: bool
    seen_at: float
    is_draining: bool = False
    """It finishes the calls in hand, and takes no more work."""
    config: dict[str, str] | None = None
    """A fingerprint of each table of the config that it runs with."""

    def is_heard(self, now: float) -> bool:
        return now - self.seen_at <= self.lease_seconds


def find(tx: Transaction, node_id: str) -> StoredNode | None:
    return tx.first(StoredNode, nodes.select().where(nodes.c.id == node_id))


def up(tx: Transaction) -> list[StoredNode]:
    return tx.all(StoredNode, nodes.select().where(nodes.c.is_up).order_by(nodes.c.id))


def count_heard(tx: Transaction) -> int:
    """The last node to die stays marked as up, because nobody is left to notice."""
    return sum(node.is_heard(tx.now) for node in up(tx))


def enter(tx: Transaction, node: StoredNode) -> None:
    """The leases of its last life end here."""
    forget(tx, node.id)
    tx.execute(nodes.insert().values(asdict(node)))


def note_seen(tx: Transaction, *node_ids: str) -> None:
    tx.execute(nodes.update().where(nodes.c.id.in_(node_ids)).values(seen_at=tx.now))


def note_config(tx: Transaction, node_id: str, config: dict[str, str]) -> None:
    tx.execute(nodes.update().where(nodes.c.id == node_id).values(config=config))


def mark_draining(tx: Transaction, node_id: str) -> None:
    tx.execute(nodes.update().where(nodes.c.id == node_id).values(is_draining=True))
    tx.signal(Topic.NODES)


def mark_down(tx: Transaction, node_id: str) -> None:
    tx.execute(nodes.update().where(nodes.c.id == node_id).values(is_up=False))
    tx.execute(leases.delete().where(leases.c.node_id == node_id))
    tx.signal(Topic.NODES)


def down_since(tx: Transaction, before: float) -> list[StoredNode]:
    return tx.all(StoredNode, nodes.select().where(~nodes.c.is_up, nodes.c.seen_at < before))


def forget(tx: Transaction, node_id: str, *, only_if_down: bool = False) -> None:
    statement = nodes.delete().where(nodes.c.id == node_id)
    tx.execute(statement.where(~nodes.c.is_up) if only_if_down else statement)


def lease_token(tx: Transaction, name: str) -> str | None:
    return tx.execute(sa.select(leases.c.token).where(leases.c.name == name)).scalar()


def take_lease(tx: Transaction, name: str, node_id: str) -> str | None:
    """A token, unless another node has the lease. It lasts for as long as the node is up."""
    if not ((node := find(tx, node_id)) and node.is_up):
        return None
    tx.execute(leases.delete().where(leases.c.name == name, leases.c.node_id == node_id))
    if lease_token(tx, name):
        return None
    tx.execute(leases.insert().values(name=name, node_id=node_id, token=(token := new_id("lease"))))
    return token


def lease_is_open(tx: Transaction, name: str, node_id: str) -> bool:
    """Free, or this node's own: taking it may have committed with the reply lost."""
    others = sa.select(leases.c.name).where(leases.c.name == name, leases.c.node_id != node_id)
    return tx.execute(others).first() is None
