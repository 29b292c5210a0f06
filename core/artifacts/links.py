"""Makes, moves and ends the links of published artifacts. A file of a session has one live link."""

import hashlib
import re
import secrets
from collections.abc import Callable
from dataclasses import dataclass

from yarl import URL

from core.artifacts import events, media, removal
from core.artifacts.errors import explained
from storage.database import Topic, Transaction
from storage.files import artifacts
from storage.files.artifacts import Artifact, ArtifactStatus, Changes, PublishedVia

TOKEN_BYTES = 20
MOST_MOVED_AT_ONCE = 100
NO_ADDRESS = "server.public_url isn't set"
ONLY_HERE = f"The link opens only on the service's own machine, because {NO_ADDRESS}."
Signer = Callable[[str, int, str, str], tuple[str, int]]
_LOOPBACK = ("127.0.0.1", "::1", "localhost")
_LINK = re.compile(r"https?://[^\s<>()\[\]]{1,300}?/a/([0-9a-f]{40})\b")


@dataclass
class Links:
    public_url: str | None
    sign: Signer | None
    is_local: bool = False

    def fall_back_to(self, address: URL) -> None:
        """For a service with no chat. If it listens on loopback, all its users reach it at that address."""
        if self.reach is PublishedVia.THREAD and address.host in _LOOPBACK:
            self.public_url, self.is_local = str(address), True

    @property
    def reach(self) -> PublishedVia:
        if self.public_url:
            return PublishedVia.SERVICE
        return PublishedVia.BUCKET if self.sign else PublishedVia.THREAD

    @property
    def _prefix(self) -> str:
        return f"{(self.public_url or '').rstrip('/')}/a/"

    def draft(self, artifact: Artifact, now: float, token: str | None = None) -> Changes:
        """A link that `grant` puts in place of the last. It may block, to renew a role's credentials."""
        link, until = None, None
        if self.public_url:
            token, until = token or secrets.token_hex(TOKEN_BYTES), artifact.expires_at
            link = self._address(artifact, token)
        elif self.sign:
            headers = media.media_type(artifact.name), media.disposition(artifact.name, sandboxed=False)
            with explained():
                link, seconds = self.sign(artifact.id, max(1, int(artifact.expires_at - now)), *headers)
            until = int(now) + seconds
        return {"reach": self.reach, "token": token, "link": link, "link_expires_at": until}

    def move_some(self, tx: Transaction) -> bool:
        """Moves live links from an earlier `public_url` to today's, and says whether there were any."""
        stale = artifacts.linked_elsewhere(tx, self._prefix, MOST_MOVED_AT_ONCE) if self.public_url else []
        for artifact_id in stale:
            if (artifact := removal.locked(tx, artifact_id)) and artifact.token:
                artifacts.update(tx, artifact.id, link=self._address(artifact, artifact.token))
                events.record_quietly(tx, artifact, "moved")
        return bool(stale)

    def with_todays_address(self, tx: Transaction, session_id: str, text: str) -> str:
        """The agent knows a link from its conversation, which may be older than `public_url`."""
        if not (self.public_url and "/a/" in text):
            return text
        live = {each.token for each in artifacts.linked_in_session(tx, session_id)}
        return _LINK.sub(lambda found: self._prefix + found[1] if found[1] in live else found[0], text)

    def _address(self, artifact: Artifact, token: str) -> str:
        return f"{self._prefix}{token}{'/' if artifact.is_site else ''}"


def origin_of(place: str, call_id: str) -> str:
    """It names the file, so that a later version finds this one. Hashed, since nothing screens an origin."""
    return f"publish/{hashlib.sha256(place.encode(errors='replace')).hexdigest()[:20]}/{call_id}"


@dataclass(frozen=True)
class File:
    """What tells whether two artifacts of a session are the same file."""

    origin: str
    path: str | None
    name: str
    sha256: str

    @classmethod
    def of(cls, artifact: Artifact) -> "File":
        return cls(artifact.origin, artifact.path, artifact.name, artifact.sha256)

    def is_identical(self, other: Artifact) -> bool:
        return (self.name, self.sha256) == (other.name, other.sha256)

    def linked(self, tx: Transaction, session_id: str) -> list[Artifact]:
        """Its versions and copies that have a link, newest first. Earlier releases left several."""
        return [each for each in artifacts.linked_in_session(tx, session_id) if self._is_same(each)]

    def _is_same(self, other: Artifact) -> bool:
        if self.path and other.path:
            return self.path == other.path
        ours, theirs = (origin.split("/")[1:-1] for origin in (self.origin, other.origin))
        return bool(ours and ours == theirs) or self.is_identical(other)


def grant(tx: Transaction, artifact: Artifact, draft: Changes) -> Artifact:
    if (token := draft["token"]) and token != artifact.token:
        artifacts.add_token(tx, artifact.id, token)
    artifacts.update(tx, artifact.id, revoked_by=None)
    return artifacts.update(tx, artifact.id, **draft)


def revoke(tx: Transaction, artifact: Artifact, by: str) -> Artifact:
    if artifact.reach == PublishedVia.BUCKET:
        # The bucket honours a signature until it expires, so only deleting the object ends the link.
        artifacts.update(tx, artifact.id, status=ArtifactStatus.DELETING)
        tx.signal(Topic.ARTIFACTS)
    return artifacts.update(tx, artifact.id, token=None, link=None, link_expires_at=None, revoked_by=by)
