"""This process among the nodes that share a database: its heartbeat, and work that only one may run."""

import asyncio
import contextvars
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

import structlog

from bot.background import Daemon, FatalError, Scheduler
from core.sandbox.processes import within
from storage.cluster import nodes
from storage.cluster.nodes import StoredNode
from storage.database import LEASE_GUARD, Database, DatabaseError, LeaseGuard, Topic, Transaction
from storage.ids import new_id

BEATS_PER_LEASE = 5

logger = structlog.get_logger()


class Node:
    def __init__(self, database: Database, node_id: str | None, bucket: str | None, lease: float) -> None:
        """With no `node_id` it is the only one, and does nothing."""
        self._database, self._id, self._beat_seconds = database, node_id, lease / BEATS_PER_LEASE
        self._me = StoredNode(node_id or "", new_id("proc"), socket.gethostname(), bucket, lease, True, 0)
        self._joined_at = 0.0

    @asynccontextmanager
    async def joined(self) -> AsyncIterator[None]:
        if self._id:
            await self._database.write(self._join)
            logger.info(f"Joined as the node {self._id}")
        try:
            yield
        finally:
            if self._id:
                with suppress(DatabaseError):
                    await self._database.write(self._leave)

    async def run(self, scheduler: Scheduler) -> None:
        """Raises FatalError if this node can no longer be one of them."""
        if self._id:
            await scheduler.every(self._beat_seconds, self._send_heartbeat).run()

    async def show_config(self, fingerprints: dict[str, str]) -> None:
        if self._id:
            self._me = replace(self._me, config=fingerprints)
            await self._database.write(lambda tx: nodes.note_config(tx, self._me.id, fingerprints))

    async def retire(self) -> None:
        """Other nodes get the new work, and each run that this one lets go of."""
        if self._id:
            self._me = replace(self._me, is_draining=True)
            with suppress(DatabaseError):
                await self._database.write(lambda tx: nodes.mark_draining(tx, self._me.id))

    async def alone(self, name: str, daemon: Daemon) -> None:
        """Runs `daemon` on one node at a time. It may be cancelled and called again.

        Once another node has the lease, none of the daemon's writes commits. Before an outside effect
        that no write has just preceded, it should call `Database.confirm_lease`.
        """
        if not self._id:
            return await daemon()
        changed = asyncio.Event()
        self._database.listen(Topic.NODES, lambda _: changed.set())
        while True:
            changed.clear()
            with suppress(DatabaseError):
                if token := await self._take(name):
                    await self._hold(name, token, daemon)
            await within(self._beat_seconds, changed)

    async def _send_heartbeat(self) -> None:
        try:
            await self._database.write(self._beat)
        except DatabaseError:
            logger.exception("A heartbeat failed")

    async def _take(self, name: str) -> str | None:
        if not await self._database.read(lambda tx: nodes.lease_is_open(tx, name, self._me.id)):
            return None
        return await self._database.write(lambda tx: nodes.take_lease(tx, name, self._me.id))

    async def _hold(self, name: str, token: str, daemon: Daemon) -> None:
        guard, context = (
            LeaseGuard(lambda tx: nodes.lease_token(tx, name) == token),
            contextvars.copy_context(),
        )
        context.run(LEASE_GUARD.set, guard)
        logger.info(f"This node now runs {name!r} for all nodes")
        working = asyncio.create_task(daemon(), context=context)
        try:
            while not working.cancelled() and await self._database.read(guard.holds):
                if working.done():
                    working.result()
                    await asyncio.sleep(self._beat_seconds)
                await asyncio.wait([working], timeout=self._beat_seconds)
            logger.warning(f"This node has lost its lease on {name!r}")
        finally:
            working.cancel()
            await asyncio.wait([working])

    def _join(self, tx: Transaction) -> None:
        for other in nodes.up(tx):
            if other.id != self._me.id and not (other.bucket and other.bucket == self._me.bucket):
                if other.is_heard(tx.now):
                    raise FatalError(_apart(self._me, other))
                nodes.mark_down(tx, other.id)
        nodes.enter(tx, replace(self._me, seen_at=tx.now))
        self._joined_at = tx.now

    def _leave(self, tx: Transaction) -> None:
        if (stored := nodes.find(tx, self._me.id)) and stored.process == self._me.process:
            nodes.mark_down(tx, stored.id)

    def _beat(self, tx: Transaction) -> None:
        stored = nodes.find(tx, self._me.id)
        if stored and stored.process != self._me.process:
            raise FatalError(
                f"A process on {stored.host} has joined as this node, {stored.id}, so one data folder is a "
                "copy of the other. Delete the file node-id from the copy, and start this node again."
            )
        if not (stored and stored.is_up):
            logger.warning("This node was silent for longer than database.lease, and joins again")
            self._join(tx)
        elif tx.now - stored.seen_at > stored.lease_seconds / 2:
            # It may be the database that was away. Then nobody could be heard, so all get a new lease.
            nodes.note_seen(tx, *(node.id for node in nodes.up(tx)))
        else:
            nodes.note_seen(tx, stored.id)
            self._mark_silent_down(tx)

    def _mark_silent_down(self, tx: Transaction) -> None:
        # The database may have come back only just before this node joined.
        if tx.now - self._joined_at < self._me.lease_seconds / 2:
            return
        for node in nodes.up(tx):
            if not node.is_heard(tx.now):
                logger.warning(f"The node {node.id} on {node.host} is silent, so its work moves")
                nodes.mark_down(tx, node.id)


def _apart(me: StoredNode, other: StoredNode) -> str:
    theirs, ours = (node.bucket or "a local folder" for node in (other, me))
    return (
        f"Several nodes need one bucket, but the node on {other.host} keeps its artifacts in {theirs} and "
        f"this one in {ours}. Set the same artifacts.bucket on all of them. If that node has just ended, "
        f"try again in {other.lease_seconds:g} seconds."
    )
