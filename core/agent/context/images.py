"""Images from tools and people: kept beside the log, and the latest put back into each request."""

import asyncio
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import structlog

from core.agent.journal import Journal
from core.artifacts.errors import ArtifactError, explained
from core.artifacts.service import Artifacts, Label
from core.models.image_size import dimensions
from core.models.transcript import (
    IMAGE_TYPES,
    LARGEST_IMAGE,
    LARGEST_SCALED_IMAGE,
    Image,
    Reply,
    Request,
    StoredImage,
    Turn,
    image_type,
)
from core.sandbox.launcher import Host
from core.sessions import requesters
from core.sessions.events import Attachment, Passage
from core.tools.documents.extraction import IMAGE, extract
from storage.files.artifacts import SHOWN_TO_MODEL

MOST_IN_RESULT = 8
# Past 20 images Anthropic takes only small ones, and it takes no request over 32 MB, in base64.
MOST_IN_REQUEST = 16
MOST_BYTES_IN_REQUEST = 12_000_000
# The strictest of the providers' limits. One image past it would have every later request refused.
LONGEST_SIDE = 2000
ATTACHED = "attached/"
"""In place of a blob's key: this, and a file's name in the inputs folder."""
UNFIT = "\n[An image was left out: it is no PNG, JPEG, GIF or WebP, or is too large and can't be scaled.]"
TOO_MANY = f"\n[Only the first {MOST_IN_RESULT} images are shown.]"
UNSTORED = "\n[An image was left out: it couldn't be stored.]"

logger = structlog.get_logger()


@dataclass(frozen=True)
class ModelImages:
    journal: Journal
    artifacts: Artifacts
    inputs_dir: Path
    host: Host
    _loaded: dict[StoredImage, Image | None] = field(default_factory=dict)

    async def keep(self, call_id: str, images: Sequence[Image]) -> tuple[tuple[StoredImage, ...], str]:
        """What goes in the log, and notes for the result's text about the rest."""
        stored, notes = [], ""
        for position, image in enumerate(images[:MOST_IN_RESULT]):
            # By its content: providers refuse an image whose declared type is wrong.
            media_type = image_type(image.data)
            if not (media_type and (fitted := await self._fitted(Image(media_type, image.data)))):
                notes += UNFIT
            elif kept := await self._store(f"{call_id}/{position}", fitted):
                stored.append(kept)
            else:
                notes += UNSTORED
        return tuple(stored), notes + TOO_MANY * (len(images) > MOST_IN_RESULT)

    async def attached_to(self, passages: Sequence[Passage]) -> dict[str, StoredImage]:
        """By name, the attached images that are there and that a model takes."""
        images = [each for it in passages for each in it.attachments if each.media_type in IMAGE_TYPES]
        return await asyncio.to_thread(self._usable, images) if images else {}

    async def load(self, request: Request) -> Request:
        """An image that stays unloaded reaches the model as a note."""
        shown = latest([_stored_in(turn) for turn in request.turns])
        for image in self._loaded.keys() - set(shown):
            del self._loaded[image]
        for image in shown:
            if image not in self._loaded:
                self._loaded[image] = await self._fetch(image)
        return replace(request, turns=[self._with_images(turn) for turn in request.turns])

    def _usable(self, images: Sequence[Attachment]) -> dict[str, StoredImage]:
        found = {}
        for each in images:
            path = self.inputs_dir / each.name
            if path.is_file() and (size := path.stat().st_size) <= LARGEST_SCALED_IMAGE:
                found[each.name] = StoredImage(
                    blob=ATTACHED + each.name, media_type=each.media_type, size=min(size, LARGEST_IMAGE)
                )
        return found

    def _with_images(self, turn: Turn) -> Turn:
        if isinstance(turn, Reply) or not (stored := _stored_in(turn)):
            return turn
        return replace(turn, images=[self._loaded.get(image) or image for image in stored])

    async def _store(self, origin: str, image: Image) -> StoredImage | None:
        owner, name = requesters.starter(self.journal.run).id, image.media_type.replace("/", ".")
        label = Label(self.journal.session.id, f"{SHOWN_TO_MODEL}{origin}", owner, name)
        try:
            artifact = await self.artifacts.keep(label, image.data)
        except ArtifactError as error:
            logger.warning("An image for the model couldn't be stored", cause=str(error))
            return None
        return StoredImage(blob=artifact.id, media_type=image.media_type, size=len(image.data))

    async def _fetch(self, image: StoredImage) -> Image | None:
        try:
            with explained():
                return await self._fitted(Image(image.media_type, await self._read(image.blob)))
        except ArtifactError as error:
            logger.info("An image for the model is not to be had", cause=str(error))
            return None

    async def _fitted(self, image: Image) -> Image | None:
        """As `read` would show it, if it is too large for a model. Only then is it decoded."""
        if len(image.data) <= LARGEST_IMAGE and max(dimensions(image.data)) <= LONGEST_SIDE:
            return image
        found = await extract(self.host, IMAGE, image.data, first=1, most=1)
        if found.problem:
            logger.info("An image for the model couldn't be scaled", cause=found.problem)
            return None
        [scaled] = found.parts[0].images
        return Image(image_type(scaled) or "", scaled)

    async def _read(self, blob: str) -> bytes:
        if blob.startswith(ATTACHED):
            return await asyncio.to_thread((self.inputs_dir / blob.removeprefix(ATTACHED)).read_bytes)
        async with self.artifacts.blobs.open(blob) as reading:
            return b"".join([chunk async for chunk in reading.chunks()])


def latest(turns: Sequence[Sequence[StoredImage]]) -> list[StoredImage]:
    """The old ones go half at a time: a window that slid would spoil the provider's cache at every step."""
    window: deque[StoredImage] = deque()
    for images in filter(None, turns):
        window.extend(images)
        if _overflows(window, share=1):
            # Those that have only just come stay, as far as they fit at all.
            while _overflows(window, share=0.5 if len(window) > len(images) else 1):
                window.popleft()
    return list(window)


def _overflows(window: Sequence[StoredImage], share: float) -> bool:
    size = sum(image.size for image in window)
    return len(window) > MOST_IN_REQUEST * share or size > MOST_BYTES_IN_REQUEST * share


def _stored_in(turn: Turn) -> list[StoredImage]:
    images = () if isinstance(turn, Reply) else turn.images
    return [image for image in images if isinstance(image, StoredImage)]
