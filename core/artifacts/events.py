"""What a session's log says about its published artifacts. It holds no links."""

from typing import Literal

from core.event import Event
from storage.database import Transaction
from storage.files.artifacts import Artifact
from storage.work import events, sessions

Change = Literal["published", "relinked", "moved", "revoked", "deleted", "expired"]


class ArtifactChanged(Event, frozen=True):
    kind: Literal["artifact_changed"] = "artifact_changed"
    artifact_id: str
    name: str
    sha256: str
    change: Change
    by: str | None = None
    """An actor's id."""


def changed(artifact: Artifact, change: Change, by: str | None = None) -> ArtifactChanged:
    return ArtifactChanged(
        artifact_id=artifact.id, name=artifact.name, sha256=artifact.sha256, change=change, by=by
    )


def record(tx: Transaction, artifact: Artifact, change: Change, by: str | None = None) -> None:
    event = changed(artifact, change, by)
    events.append(tx, artifact.session_id, None, event.kind, event.model_dump_json())


def record_quietly(tx: Transaction, artifact: Artifact, change: Change) -> None:
    """Housekeeping must not make an idle session look active."""
    active_at = sessions.get(tx, artifact.session_id).active_at
    record(tx, artifact, change)
    sessions.update(tx, artifact.session_id, active_at=active_at)
