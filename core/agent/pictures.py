"""The images in tools' results: stored beside the log, and put back into each request."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import structlog

from core.agent.journal import Journal
from core.artifacts.errors import ArtifactError, explained
from core.artifacts.service import Artifacts, Label
from core.models.transcript import LARGEST_IMAGE, Image, Reply, Request, StoredImage, Turn, image_type
from core.sessions import requesters
from storage.artifacts import SHOWN_TO_MODEL

MOST_IN_RESULT = 8
# Past 20 images Anthropic takes only small ones, and it takes no request over 32 MB, in base64.
MOST_IN_REQUEST = 16
MOST_BYTES_IN_REQUEST = 12_000_000
UNFIT = f"\n[An image was left out: only PNG, JPEG, GIF and WebP up to {LARGEST_IMAGE / 1e6:g} MB are shown.]"
TOO_MANY = f"\n[Only the first {MOST_IN_RESULT} images are shown.]"
UNSTORED = "\n[An image was left out: it couldn't be stored.]"

logger = structlog.get_logger()


@dataclass(frozen=True)
class Pictures:
    journal: Journal
    artifacts: Artifacts
    _loaded: dict[StoredImage, Image | None] = field(default_factory=dict)

    async def keep(self, call_id: str, images: Sequence[Image]) -> tuple[tuple[StoredImage, ...], str]:
        """What goes in the log, and notes for the result's text about the rest."""
        stored, notes = [], ""
        for position, image in enumerate(images[:MOST_IN_RESULT]):
            # By its content: providers refuse an image whose declared type is wrong.
            if not (media_type := image_type(image.data)) or len(image.data) > LARGEST_IMAGE:
                notes += UNFIT
            elif kept := await self._store(f"{call_id}/{position}", Image(media_type, image.data)):
                stored.append(kept)
            else:
                notes += UNSTORED
        return tuple(stored), notes + TOO_MANY * (len(images) > MOST_IN_RESULT)

    async def load(self, request: Request) -> Request:
        """An image that stays unloaded reaches the model as a note."""
        shown = latest([image for turn in request.turns for image in _stored_in(turn)])
        for image in self._loaded.keys() - set(shown):
            del self._loaded[image]
        for image in shown:
            if image not in self._loaded:
                self._loaded[image] = await self._fetch(image)
        return replace(request, turns=[self._with_images(turn) for turn in request.turns])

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
                async with self.artifacts.blobs.open(image.blob) as reading:
                    return Image(image.media_type, b"".join([chunk async for chunk in reading.chunks()]))
        except ArtifactError as error:
            logger.info("An image for the model is not to be had", cause=str(error))
            return None


def latest(images: Sequence[StoredImage]) -> list[StoredImage]:
    """The old ones go half at a time: a window that slid would spoil the provider's cache at every step."""
    window: deque[StoredImage] = deque()
    for image in images:
        window.append(image)
        if _overflows(window, share=1):
            while len(window) > 1 and _overflows(window, share=0.5):
                window.popleft()
    return list(window)


def _overflows(window: Sequence[StoredImage], share: float) -> bool:
    size = sum(image.size for image in window)
    return len(window) > MOST_IN_REQUEST * share or size > MOST_BYTES_IN_REQUEST * share


def _stored_in(turn: Turn) -> list[StoredImage]:
    images = () if isinstance(turn, Reply) else turn.images
    return [image for image in images if isinstance(image, StoredImage)]
