"""The rows' side of deleting an artifact. A row is condemned first, so a kill leaves work, never a lie."""

from core.artifacts import events
from storage.database import Transaction
from storage.files import artifacts
from storage.files.artifacts import Artifact, ArtifactStatus, PublishedVia
from storage.work import sessions


def locked(tx: Transaction, artifact_id: str) -> Artifact | None:
    """The row as it is under its session's lock, which guards every change to it."""
    if artifact := artifacts.find(tx, artifact_id):
        sessions.lock(tx, artifact.session_id)
    return artifacts.find(tx, artifact_id)


def condemn(tx: Transaction, artifact_id: str) -> None:
    artifact = locked(tx, artifact_id)
    if artifact and artifact.status == ArtifactStatus.STORING:
        artifacts.update(tx, artifact_id, status=ArtifactStatus.ABANDONED)
    elif artifact and artifact.status == ArtifactStatus.STORED:
        artifacts.update(tx, artifact_id, status=ArtifactStatus.DELETING, link=None, link_expires_at=None)
        if artifact.reach:
            events.record_quietly(tx, artifact, "expired")


def condemn_if_due(tx: Transaction, artifact_id: str) -> None:
    if locked(tx, artifact_id) and artifacts.due(tx, artifact_id):
        condemn(tx, artifact_id)


def note_deleted(tx: Transaction, artifact_id: str) -> None:
    artifact = locked(tx, artifact_id)
    if artifact and artifact.status == ArtifactStatus.ABANDONED:
        artifacts.remove(tx, artifact_id)
    elif artifact and artifact.status == ArtifactStatus.DELETING:
        # The row stays, so that its links answer "gone" and not "unknown".
        artifacts.update(tx, artifact_id, status=ArtifactStatus.DELETED)
        if artifact.reach == PublishedVia.BUCKET and artifact.revoked_by:
            events.record_quietly(tx, artifact, "deleted")
