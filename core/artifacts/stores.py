"""Opens the store that the settings name, and tries it out."""

from io import BytesIO

from anyio import to_thread

from core.artifacts.errors import ArtifactError, explained
from core.artifacts.links import Signer
from core.config.secrets import Secrets
from core.config.settings import Settings
from storage.files.blobs import Blobs
from storage.files.folder import FolderBlobs
from storage.ids import new_id


async def open_store(settings: Settings, secrets: Secrets) -> tuple[Blobs, Signer | None]:
    if not settings.artifacts.bucket:
        return FolderBlobs(settings.server.data_dir / "blobs"), None
    with explained():
        return await to_thread.run_sync(_open_bucket, settings.artifacts.bucket, settings, secrets)


async def check_store(settings: Settings, secrets: Secrets) -> str:
    """Writes, reads and deletes an object. Returns a line for `doctor`."""
    blobs, _ = await open_store(settings, secrets)
    with explained():
        await _try_out(blobs, new_id("probe"))
    return f"{blobs.place} works; links {'use public_url' if settings.server.public_url else 'are presigned'}"


async def _try_out(blobs: Blobs, key: str) -> None:
    await blobs.put(key, BytesIO(key.encode()))
    try:
        async with blobs.open(key) as reading:
            if b"".join([chunk async for chunk in reading.chunks()]) != key.encode():
                raise ArtifactError("The bucket gave back other bytes. Check artifacts.endpoint_url.")
    finally:
        await blobs.delete(key)


def _open_bucket(bucket: str, settings: Settings, secrets: Secrets) -> tuple[Blobs, Signer]:
    from storage.files.bucket import Access, BucketBlobs

    # boto3 reads the environment by itself, but not `.env`.
    access = Access(
        endpoint_url=settings.artifacts.endpoint_url,
        region=settings.artifacts.region or secrets.get("AWS_REGION") or secrets.get("AWS_DEFAULT_REGION"),
        profile=secrets.get("AWS_PROFILE"),
        key_id=secrets.get("AWS_ACCESS_KEY_ID"),
        secret_key=secrets.get("AWS_SECRET_ACCESS_KEY"),
        session_token=secrets.get("AWS_SESSION_TOKEN"),
    )
    blobs = BucketBlobs(bucket, settings.artifacts.prefix, access)
    return blobs, blobs.sign
