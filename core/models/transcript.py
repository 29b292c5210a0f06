"""A conversation with a model in our own terms. Replies are stored, so this is part of the log's format."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from pydantic import BaseModel, JsonValue

_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
}
IMAGE_TYPES = set(_SIGNATURES)
# Providers refuse images past 5 MB, counted after base64 has added a third.
LARGEST_IMAGE = 3_700_000
LARGEST_SCALED_IMAGE = 20_000_000

RepeatedIn = Literal["text", "reasoning", "arguments"]


class ToolCall(BaseModel, frozen=True):
    id: str
    """Ours, and unique. Providers repeat theirs between turns."""
    provider_id: str
    name: str
    arguments: str
    """As the model wrote them, which need not be valid JSON."""


class Usage(BaseModel, frozen=True):
    input_tokens: int = 0
    """Includes the cached ones."""
    cached_tokens: int = 0
    output_tokens: int = 0
    usd: float | None = None
    """None when the model has no known price."""

    def __add__(self, other: "Usage") -> "Usage":
        prices = [each.usd for each in (self, other) if each.usd is not None]
        return Usage(
            input_tokens=self.input_tokens + other.input_tokens,
            cached_tokens=self.cached_tokens + other.cached_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            usd=sum(prices) if prices else None,
        )


class Reply(BaseModel, frozen=True):
    model: str
    """Provider and model name: opaque parts and call ids go back only to their maker."""
    text: str
    calls: tuple[ToolCall, ...] = ()
    usage: Usage = Usage()
    cut_off: bool = False
    """The output limit ended it, or we did."""
    repeated_in: RepeatedIn | None = None
    """We cut it off, because this part of it kept repeating. Then it has no calls."""
    garbled: bool = False
    """Its text is markup, such as a template's tokens or a call that could not be read."""
    correction: str | None = None
    """What to tell the model of a garbled reply, if more can be said than that. It quotes nothing."""
    opaque: JsonValue = None
    """Reasoning, signatures and whatever else the provider wants back untouched."""
    carried: dict[str, JsonValue] | None = None
    """What the library noted about the whole reply, and looks for in later requests."""
    drops_reasoning: bool = False
    """The server had refused its model's earlier reasoning, which is left out from here on."""
    stand_in: str | None = None
    """The [models.*] that answered in place of the session's own."""
    private_to: str | None = None
    """The person whose notes it was made with. See `core.memory.privacy`."""

    @property
    def is_answer(self) -> bool:
        return bool(self.text.strip()) and not (self.calls or self.cut_off or self.garbled)


@dataclass(frozen=True)
class Image:
    media_type: str
    data: bytes


class StoredImage(BaseModel, frozen=True):
    """An image as the log holds it."""

    blob: str
    media_type: str
    size: int


def image_type(data: bytes) -> str | None:
    """One of `IMAGE_TYPES`, by how the content begins."""
    return next((name for name, signature in _SIGNATURES.items() if re.match(signature, data)), None)


@dataclass(frozen=True)
class UserTurn:
    text: str
    images: Sequence[Image | StoredImage] = ()


@dataclass(frozen=True)
class ToolTurn:
    call: ToolCall
    text: str
    is_error: bool = False
    images: Sequence[Image | StoredImage] = ()
    """One that is still only stored is sent as a note."""


Turn = UserTurn | Reply | ToolTurn


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    schema: Mapping[str, Any]


@dataclass
class Draft:
    """One attempt's text, as it came. `core.models.drafts` reads it."""

    pieces: list[str] = field(default_factory=list)
    tools: Sequence[ToolSpec] = ()
    opens_with_reasoning: bool = False
    """Its model has been seen to reason in its text, with no tag before."""
    private_to: str | None = None
    """Whose personal notes it may quote."""

    def clear(self) -> None:
        self.pieces = []

    def copy(self) -> "Draft":
        return replace(self, pieces=[*self.pieces])


@dataclass(frozen=True)
class Request:
    system: str
    turns: Sequence[Turn]
    tools: Sequence[ToolSpec] = ()
    on_discard: Callable[[Usage], Awaitable[None]] | None = None
    """Is told of each attempt that was thrown away, and has to be paid for all the same."""
    draft: Draft | None = None
    """Holds the text of the attempt that is under way."""
