"""Masks every text of a message on its way to a chat, whatever its presenter has seen to."""

from collections.abc import Sequence
from dataclasses import fields, is_dataclass, replace
from typing import Any, cast

from bot.chat.message import Button, CodeBlock, Link, Message, Picture
from core.screen.masking import mask


def masked(message: Message) -> Message:
    return cast(Message, _masked(message))


def _masked(node: Any) -> Any:
    match node:
        case Link(is_exact=True) | CodeBlock(is_exact=True) | Picture():
            return node
        case Button():
            return replace(node, label=mask(node.label))
        case str():
            return mask(node)
        case Sequence():
            return [_masked(each) for each in node]
    if is_dataclass(node) and not isinstance(node, type):
        return replace(node, **{each.name: _masked(getattr(node, each.name)) for each in fields(node)})
    return node
