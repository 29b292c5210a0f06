"""A conversation with a model in our own terms. Replies are stored, so this is part of the log's format."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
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
    opaque: JsonValue = None
    """Reasoning, signatures and whatever else the provider wants back untouched."""
    stand_in: str | None = None
    """The [models.*] that answered in place of the session's own."""
    private_to: str | None = None
    """The person whose notes it was made with. See `core.memory.privacy`."""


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


@dataclass(frozen=True)
class Request:
    system: str
    turns: Sequence[Turn]
    tools: Sequence[ToolSpec] = ()
