"""Stores and deletes artifacts. It needs only the settings and the database, so commands can use it too."""

import asyncio
import tempfile
from dataclasses import asdict, dataclass
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import IO

import httpx2
from anyio import to_thread

from core.artifacts import removal
from core.artifacts.errors import ArtifactError, explained
from core.artifacts.links import Links, Signer
from core.artifacts.media import size_in_words
from core.artifacts.packing import Packed, measure
from core.config.artifacts import ArtifactSettings
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.network.clients import boto_proxies, http_client
from core.network.obstacles import obstacle_behind
from storage.database import Database, Topic, Transaction
from storage.files import artifacts
from storage.files.artifacts import Artifact, ArtifactStatus
from storage.files.blobs import Blobs
from storage.files.folder import FolderBlobs
from storage.ids import new_id
from storage.work import sessions

UPLOAD_SECONDS = 3600
# An upload that nobody has finished or given up by now belonged to a process that died.
PROBE_SECONDS = 60
ORPHAN_SECONDS = UPLOAD_SECONDS + 300


@dataclass(frozen=True)
class Label:
    session_id: str
    origin: str
    """Stable across attempts: storing under it again returns what is there."""
    owner: str
    name: str
    title: str | None = None
    path: str | None = None


@dataclass(frozen=True)
class Artifacts:
    settings: ArtifactSettings
    database: Database
    blobs: Blobs
    links: Links
    spool_folder: Path

    @classmethod
    async def open(cls, settings: Settings, secrets: Secrets, database: Database) -> "Artifacts":
        """Doesn't call the bucket, so the service starts while that is down."""
        blobs, sign = await open_store(settings, secrets)
        links = Links(settings.server.public_url, sign)
        return cls(settings.artifacts, database, blobs, links, settings.server.data_dir)

    def spool(self) -> IO[bytes]:
        """A file with no name, so a kill leaves nothing. Not in /tmp, which may be memory."""
        return tempfile.TemporaryFile(dir=self.spool_folder)

    async def keep(self, label: Label, content: bytes) -> Artifact:
        """Stores bytes that are already screened or masked, with no link."""
        file = BytesIO(content)
        return await self.store(label, file, await to_thread.run_sync(measure, file))

    async def store(self, label: Label, file: IO[bytes], packed: Packed) -> Artifact:
        artifact = await self.database.write(lambda tx: _begin(tx, label, packed))
        if artifact.status == ArtifactStatus.STORED:
            return artifact
        try:
            await self._upload(artifact, file)
            return await self.database.write(lambda tx: self._finish(tx, artifact))
        except BaseException:
            await self.database.write(lambda tx: _give_up(tx, artifact))
            raise

    async def copy(self, artifact: Artifact, spool: IO[bytes]) -> None:
        async with self.blobs.open(artifact.id) as reading:
            async for chunk in reading.chunks():
                await to_thread.run_sync(spool.write, chunk)

    async def move_links(self) -> None:
        """As a node starts, so that every card, page and answer has today's `public_url`."""
        while await self.database.write(self.links.move_some):
            pass

    async def sweep(self, *, dry_run: bool) -> list[str]:
        """A line for each thing removed. If the store fails this raises, and the next sweep goes on."""
        due = await self.database.read(artifacts.due)
        if dry_run:
            return [_describe(each) for each in (*await self.database.read(artifacts.condemned), *due)]
        for artifact in due:
            await self.database.write(partial(removal.condemn_if_due, artifact_id=artifact.id))
        return await self.delete_condemned()

    async def delete_condemned(self) -> list[str]:
        condemned = await self.database.read(artifacts.condemned)
        for artifact in condemned:
            await self._delete(artifact)
        return [_describe(artifact) for artifact in condemned]

    async def forget(self, session_id: str) -> None:
        """If this raises, keep the session's rows: they are the only record of its objects."""
        for artifact in await self.database.read(lambda tx: artifacts.of_session(tx, session_id)):
            if artifact.status != ArtifactStatus.DELETED:
                await self.database.write(partial(removal.condemn, artifact_id=artifact.id))
                await self._delete(artifact)

    async def _upload(self, artifact: Artifact, file: IO[bytes]) -> None:
        file.seek(0)
        with explained():
            try:
                await asyncio.wait_for(self.blobs.put(artifact.id, file), UPLOAD_SECONDS)
            except TimeoutError:
                raise ArtifactError("The upload took over an hour. Publish something smaller.") from None

    def _finish(self, tx: Transaction, artifact: Artifact) -> Artifact:
        current = removal.locked(tx, artifact.id)
        if not current or current.status != ArtifactStatus.STORING:
            raise ArtifactError("The upload was given up before it finished. Try again.")
        expires_at = tx.now + self.settings.retention.total_seconds()
        return artifacts.update(tx, artifact.id, status=ArtifactStatus.STORED, expires_at=expires_at)

    async def _delete(self, artifact: Artifact) -> None:
        with explained():
            await self.blobs.delete(artifact.id)
        await self.database.write(lambda tx: removal.note_deleted(tx, artifact.id))


def _begin(tx: Transaction, label: Label, packed: Packed) -> Artifact:
    """Each attempt gets an object of its own, so it never races the deletion of an earlier one's."""
    sessions.lock(tx, label.session_id)
    for earlier in artifacts.of_session(tx, label.session_id, label.origin):
        if earlier.is_kept(tx.now) and earlier.sha256 == packed.sha256:
            return earlier
        if earlier.status == ArtifactStatus.STORING:
            _give_up(tx, earlier)
    own = {"id": new_id("art"), "is_site": bool(packed.pages), "expires_at": tx.now + ORPHAN_SECONDS}
    return artifacts.create(tx, asdict(label) | asdict(packed) | own | {"is_screened": True})


def _give_up(tx: Transaction, artifact: Artifact) -> None:
    removal.condemn(tx, artifact.id)
    tx.signal(Topic.ARTIFACTS)


def _describe(artifact: Artifact) -> str:
    kind = "revoked artifact" if artifact.revoked_by else "expired artifact"
    if not artifact.was_stored:
        kind = "unfinished upload"
    return f"{kind} {artifact.id}: {artifact.name!r}, {size_in_words(artifact.size)}"


async def open_store(settings: Settings, secrets: Secrets) -> tuple[Blobs, Signer | None]:
    if not settings.artifacts.bucket:
        return FolderBlobs(settings.server.data_dir / "blobs"), None
    with explained():
        return await to_thread.run_sync(_open_bucket, settings.artifacts.bucket, settings, secrets)


async def check_store(settings: Settings, secrets: Secrets) -> str:
    """Writes, reads and deletes an object, and opens its link. Returns a line for `doctor`."""
    blobs, sign = await open_store(settings, secrets)
    with explained():
        await _try_out(blobs, None if settings.server.public_url else sign, new_id("probe"))
    return f"{blobs.place} works; links {'use public_url' if settings.server.public_url else 'are presigned'}"


async def _try_out(blobs: Blobs, sign: Signer | None, key: str) -> None:
    await blobs.put(key, BytesIO(key.encode()))
    try:
        async with blobs.open(key) as reading:
            if b"".join([chunk async for chunk in reading.chunks()]) != key.encode():
                raise ArtifactError("The bucket gave back other bytes. Check artifacts.endpoint_url.")
        if sign:
            link, _ = await to_thread.run_sync(sign, key, PROBE_SECONDS, "text/plain", "inline")
            await _open_link(link, key.encode())
    finally:
        await blobs.delete(key)


async def _open_link(link: str, content: bytes) -> None:
    try:
        async with http_client(timeout=PROBE_SECONDS) as http:
            answer = await http.get(link)
    except httpx2.HTTPError as error:
        cause = obstacle_behind(error) or type(error).__name__
        raise ArtifactError(f"A presigned link can't be opened: {cause}.") from None
    if answer.content != content:
        raise ArtifactError(
            f"A presigned link doesn't give its file (HTTP {answer.status_code}). Check the bucket's policy "
            "and this machine's clock, or set server.public_url, so that links lead to the service."
        )


def _open_bucket(bucket: str, settings: Settings, secrets: Secrets) -> tuple[Blobs, Signer]:
    from storage.files.bucket import BucketAccess, BucketBlobs

    url = settings.artifacts.endpoint_url
    # boto3 reads the environment by itself, but not `.env`.
    access = BucketAccess(
        endpoint_url=url,
        region=settings.artifacts.region or secrets.get("AWS_REGION") or secrets.get("AWS_DEFAULT_REGION"),
        profile=secrets.get("AWS_PROFILE"),
        key_id=secrets.get("AWS_ACCESS_KEY_ID"),
        secret_key=secrets.get("AWS_SECRET_ACCESS_KEY"),
        session_token=secrets.get("AWS_SESSION_TOKEN"),
        proxies=boto_proxies(url) if url else None,
        obstacle=partial(obstacle_behind, url=url or "https://s3.amazonaws.com"),
    )
    blobs = BucketBlobs(bucket, settings.artifacts.prefix, access)
    return blobs, blobs.sign
