"""A conversation with a model in our own terms. Replies are stored, so this is part of the log's format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, JsonValue

IMAGE_TYPES = {"image/png", "image/jpeg", "image/gif", "image/webp"}
# Providers refuse images past 5 MB, counted after base64 has added a third.
LARGEST_IMAGE = 3_700_000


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
    """The output limit ended it."""
    opaque: JsonValue = None
    """Reasoning, signatures and whatever else the provider wants back untouched."""


@dataclass(frozen=True)
class Image:
    media_type: str
    data: bytes


@dataclass(frozen=True)
class UserTurn:
    text: str
    images: Sequence[Image] = ()


@dataclass(frozen=True)
class ToolTurn:
    call: ToolCall
    text: str
    is_error: bool = False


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
