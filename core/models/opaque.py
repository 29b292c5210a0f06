"""The format of `Reply.opaque`: the order of a reply's parts, and what their maker wants back with each.

It is stored, so it changes only by gaining optional fields. Text and arguments stay in the reply itself.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Annotated, Literal

from pydantic import BaseModel, Field, JsonValue, TypeAdapter
from pydantic_ai.messages import ModelResponsePart, TextPart, ThinkingPart, ToolCallPart
from pydantic_core import to_jsonable_python

from core.models.storable import encodable

Part = TextPart | ThinkingPart | ToolCallPart


class _Slot(BaseModel):
    id: str | None = None
    provider: str | None = None
    # Kept as JSON source, like `content` below: escapes let a signed NUL be stored and come back.
    details: str = "null"


class _Reasoning(_Slot):
    kind: Literal["reasoning"] = "reasoning"
    content: str
    signature: str | None = None


class _Text(_Slot):
    kind: Literal["text"] = "text"
    lines: int
    """This part's share of `Reply.text`. Redaction would shift an offset."""


class _Call(_Slot):
    kind: Literal["call"] = "call"


_SLOTS = TypeAdapter(list[Annotated[_Reasoning | _Text | _Call, Field(discriminator="kind")]])


def pack(parts: Sequence[Part]) -> JsonValue:
    slots = [_slot(part) for part in parts]
    if all(slot.id is None and slot.provider is None for slot in slots):
        return None
    return [slot.model_dump(mode="json", exclude_none=True) for slot in slots]


def unpack(opaque: JsonValue, text: str, calls: Sequence[ToolCallPart]) -> Iterator[ModelResponsePart]:
    lines, unplaced = text.split("\n"), list(calls)
    for slot in _SLOTS.validate_python(opaque):
        match slot:
            case _Reasoning():
                yield _restore(ThinkingPart(json.loads(slot.content), signature=slot.signature), slot)
            case _Text():
                share, lines = "\n".join(lines[: slot.lines]), lines[slot.lines :]
                if share.strip():
                    yield _restore(TextPart(share), slot)
            case _Call() if unplaced:
                yield _restore(unplaced.pop(0), slot)


def _slot(part: Part) -> _Slot:
    slot: _Slot
    match part:
        case ThinkingPart():
            slot = _Reasoning(content=json.dumps(encodable(part.content)), signature=part.signature)
        case TextPart():
            slot = _Text(lines=part.content.count("\n") + 1)
        case ToolCallPart():
            slot = _Call()
    slot.id, slot.provider = part.id, part.provider_name
    slot.details = json.dumps(part.provider_details, default=to_jsonable_python)
    return slot


def _restore(part: Part, slot: _Slot) -> Part:
    return replace(part, id=slot.id, provider_name=slot.provider, provider_details=json.loads(slot.details))
