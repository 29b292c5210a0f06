"""What a backup needs to know of the rows, and what a restore changes in them."""

import sqlalchemy as sa

from storage.chat.inbox import InboxStatus
from storage.chat.tables import inbox
from storage.cluster.tables import deposits
from storage.console.tables import console_keys
from storage.database import Transaction
from storage.files.artifacts import ArtifactStatus
from storage.files.tables import artifacts
from storage.upkeep.tables import restores
from storage.work.tables import sessions


def session_ids(tx: Transaction) -> list[str]:
    return list(tx.execute(sa.select(sessions.c.id)).scalars())


def deposit_ids(tx: Transaction) -> list[str]:
    return list(tx.execute(sa.select(deposits.c.id).where(deposits.c.expires_at.is_(None))).scalars())


def artifact_ids(tx: Transaction) -> list[str]:
    stored = artifacts.c.status == ArtifactStatus.STORED
    return list(tx.execute(sa.select(artifacts.c.id).where(stored)).scalars())


def forget_the_gap(tx: Transaction, taken_at: float) -> None:
    """Whatever the chat had for the service until now may have been handled since the backup."""
    tx.execute(restores.insert().values(restored_at=tx.now, taken_at=taken_at))
    unhandled = inbox.c.status == InboxStatus.PENDING
    tx.execute(inbox.update().where(unhandled).values(status=InboxStatus.IGNORED, payload={}))
    # Anyone may have been signed out since.
    tx.execute(console_keys.delete())


def latest(tx: Transaction) -> float:
    """When the service was last set back to an older state, or 0."""
    return tx.execute(sa.select(sa.func.max(restores.c.restored_at))).scalar() or 0
