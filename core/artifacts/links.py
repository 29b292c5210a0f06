"""Makes and ends the links of published artifacts."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass

from core.artifacts import media
from core.artifacts.errors import explained
from storage.database import Topic, Transaction
from storage.files import artifacts
from storage.files.artifacts import Artifact, ArtifactStatus, Changes, PublishedVia

TOKEN_BYTES = 20
Signer = Callable[[str, int, str, str], tuple[str, int]]


@dataclass(frozen=True)
class Links:
    public_url: str | None
    sign: Signer | None

    @property
    def reach(self) -> PublishedVia:
        if self.public_url:
            return PublishedVia.SERVICE
        return PublishedVia.BUCKET if self.sign else PublishedVia.THREAD

    def draft(self, artifact: Artifact, now: float) -> Changes:
        """A link that `grant` puts in place of the last. It may block, to renew a role's credentials."""
        link, token, until = None, None, None
        if self.public_url:
            token, until = secrets.token_hex(TOKEN_BYTES), artifact.expires_at
            link = f"{self.public_url.rstrip('/')}/a/{token}{'/' if artifact.is_site else ''}"
        elif self.sign:
            headers = media.media_type(artifact.name), media.disposition(artifact.name, sandboxed=False)
            with explained():
                link, seconds = self.sign(artifact.id, max(1, int(artifact.expires_at - now)), *headers)
            until = int(now) + seconds
        return {"reach": self.reach, "token": token, "link": link, "link_expires_at": until}


def grant(tx: Transaction, artifact: Artifact, draft: Changes) -> Artifact:
    if token := draft["token"]:
        artifacts.add_token(tx, artifact.id, token)
    artifacts.update(tx, artifact.id, revoked_by=None)
    return artifacts.update(tx, artifact.id, **draft)


def revoke(tx: Transaction, artifact: Artifact, by: str) -> Artifact:
    if artifact.reach == PublishedVia.BUCKET:
        # The bucket honours a signature until it expires, so only deleting the object ends the link.
        artifacts.update(tx, artifact.id, status=ArtifactStatus.DELETING)
        tx.signal(Topic.ARTIFACTS)
    return artifacts.update(tx, artifact.id, token=None, link=None, link_expires_at=None, revoked_by=by)
