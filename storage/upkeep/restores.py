"""What a backup needs to know of the rows, and what a restore changes in them."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import sqlalchemy as sa

from storage.automation.schedules import StoredSchedule
from storage.automation.tables import schedules
from storage.chat.inbox import InboxStatus
from storage.chat.outbox import OutboxStatus
from storage.chat.tables import holds, inbox, outbox
from storage.cluster.tables import deposits
from storage.console.tables import console_accounts, console_keys
from storage.database import Transaction
from storage.files.artifacts import ArtifactStatus, PublishedVia
from storage.files.tables import artifacts
from storage.forges import pulls
from storage.forges.tables import pull_requests
from storage.ids import new_id
from storage.projects.setups import AcceptedSetup
from storage.projects.tables import accepted_setups, notes
from storage.upkeep.tables import restore_notices, restored_copy, restores
from storage.work.grants import StoredGrant
from storage.work.tables import grants, sessions


class CopyRole(StrEnum):
    """What a restored database is for."""

    UNDECIDED = "undecided"
    REHEARSAL = "rehearsal"
    SERVICE = "service"


@dataclass(frozen=True)
class RestoredCopy:
    role: str
    original: Any
    """Where the service was that the backup is of."""


@dataclass(frozen=True)
class RestoreNotice:
    id: str
    owner: str
    channel: str | None
    """Where it goes if the owner is in no chat."""
    text: str


def last_seqs(tx: Transaction) -> dict[str, int]:
    return {row.id: row.last_seq for row in tx.execute(sa.select(sessions.c.id, sessions.c.last_seq))}


def deposit_ids(tx: Transaction) -> list[str]:
    return list(tx.execute(sa.select(deposits.c.id).where(deposits.c.expires_at.is_(None))).scalars())


def artifact_ids(tx: Transaction) -> list[str]:
    stored = artifacts.c.status == ArtifactStatus.STORED
    return list(tx.execute(sa.select(artifacts.c.id).where(stored)).scalars())


def forget_the_gap(tx: Transaction, taken_at: float) -> None:
    """Whatever the chat and the service had for each other may have been seen to since the backup."""
    tx.execute(restores.insert().values(restored_at=tx.now, taken_at=taken_at))
    unhandled = inbox.c.status.in_([InboxStatus.PENDING, InboxStatus.HELD])
    tx.execute(inbox.update().where(unhandled).values(status=InboxStatus.IGNORED, payload={}))
    unsent = outbox.c.status.in_([OutboxStatus.PENDING, OutboxStatus.HELD])
    tx.execute(outbox.update().where(unsent).values(status=OutboxStatus.FAILED, error="restored"))
    tx.execute(holds.delete())
    tx.execute(restore_notices.delete())
    followed = pull_requests.c.stopped.is_(None)
    tx.execute(pull_requests.update().where(followed).values(stopped=pulls.RESTORED))
    # Anyone may have been signed out since, or have left a group.
    tx.execute(console_accounts.update().values(groups=[]))
    tx.execute(console_keys.delete())


def latest(tx: Transaction) -> float:
    """When the service was last set back to an older state, or 0."""
    return tx.execute(sa.select(sa.func.max(restores.c.restored_at))).scalar() or 0


def linked_artifact_ids(tx: Transaction) -> list[str]:
    """Those whose link the service itself answers."""
    is_linked = (artifacts.c.reach == PublishedVia.SERVICE) & artifacts.c.link.is_not(None)
    is_kept = (artifacts.c.status == ArtifactStatus.STORED) & (artifacts.c.expires_at > tx.now)
    return list(tx.execute(sa.select(artifacts.c.id).where(is_linked, is_kept)).scalars())


def grants_in_force(tx: Transaction) -> list[StoredGrant]:
    return tx.all(StoredGrant, grants.select().where(grants.c.revoked_at.is_(None)).order_by(grants.c.id))


def live_schedules(tx: Transaction) -> list[StoredSchedule]:
    query = schedules.select().where(schedules.c.due_at.is_not(None))
    return tx.all(StoredSchedule, query.order_by(schedules.c.id))


def setups_in_use(tx: Transaction) -> list[AcceptedSetup]:
    return tx.all(AcceptedSetup, accepted_setups.select())


def note_authors(tx: Transaction) -> list[str]:
    return list(tx.execute(sa.select(notes.c.author).distinct()).scalars())


def add_notice(tx: Transaction, owner: str, channel: str | None, text: str) -> None:
    tx.execute(
        restore_notices.insert().values(id=new_id("restored"), owner=owner, channel=channel, text=text)
    )


def notices(tx: Transaction) -> list[RestoreNotice]:
    return tx.all(RestoreNotice, restore_notices.select())


def remove_notice(tx: Transaction, notice: RestoreNotice) -> bool:
    """False if another node has."""
    return tx.execute(restore_notices.delete().where(restore_notices.c.id == notice.id)).rowcount == 1


def copy(tx: Transaction) -> RestoredCopy | None:
    """It is asked before the tables are made or migrated."""
    has_table = sa.inspect(tx.connection).has_table(restored_copy.name)
    return tx.first(RestoredCopy, restored_copy.select()) if has_table else None


def mark_copy(tx: Transaction, role: CopyRole, original: Any) -> None:
    tx.execute(restored_copy.delete())
    tx.execute(restored_copy.insert().values(role=role, original=original))


def change_role(tx: Transaction, old: CopyRole, new: CopyRole) -> bool:
    """False if another node has decided first."""
    return (
        tx.execute(restored_copy.update().where(restored_copy.c.role == old).values(role=new)).rowcount == 1
    )
