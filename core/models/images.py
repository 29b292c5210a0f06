"""Keeps out the images that a model has refused: one of them in the history would fail every later step."""

from dataclasses import replace

from core.models.errors import ImageRefused, ImagesUnsupported
from core.models.transcript import Image, Request, Turn, UserTurn

UNSUPPORTED_NOTE = "[An image was left out: this model takes no images.]"
REFUSED_NOTE = "[An image was left out: the model's server refused it.]"


def images_in(request: Request) -> list[Image]:
    return [image for turn in request.turns if isinstance(turn, UserTurn) for image in turn.images]


class ImageFilter:
    def __init__(self, *, supported: bool) -> None:
        self._supported = supported
        self._refused: set[int] = set()

    def apply(self, request: Request) -> Request:
        return replace(request, turns=[self._filter(turn) for turn in request.turns])

    def learn(self, refusal: ImageRefused, request: Request) -> None:
        if isinstance(refusal, ImagesUnsupported):
            self._supported = False
        else:
            # Servers seldom say which. The older ones have usually passed before.
            self._refused.add(hash(images_in(request)[-1]))

    def _filter(self, turn: Turn) -> Turn:
        if not isinstance(turn, UserTurn):
            return turn
        kept = [image for image in turn.images if self._supported and hash(image) not in self._refused]
        notes = [REFUSED_NOTE if self._supported else UNSUPPORTED_NOTE] * (len(turn.images) - len(kept))
        return UserTurn("\n".join([turn.text, *notes]), kept)
