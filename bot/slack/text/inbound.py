"""What a Slack message says, as its author meant it."""

import re
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict

from bot.slack.text.blocks import mentions_in_blocks, read_blocks
from bot.slack.text.mrkdwn import decode, link_text, mentions_in
from bot.slack.text.payloads import Node, child, children, join_lines, string

__all__ = ["Quote", "decode", "mentioned_users", "read_quoted", "read_text", "straighten"]

_TYPOGRAPHY = str.maketrans(
    dict.fromkeys("‘’‚‛", "'")
    | dict.fromkeys("“”„‟", '"')
    | dict.fromkeys("\u00a0\u2007\u202f", " ")
    | {"—": "--", "…": "..."}
)
# Elsewhere an en dash is a range or punctuation, and was meant.
_EN_DASH_OPTION = re.compile(r"(?<!\S)–(?=[A-Za-z])")


class Quote(BaseModel):
    """Something that a message carries but that its sender didn't write: an alert, a forward."""

    model_config = ConfigDict(frozen=True)

    source: str
    text: str


def read_text(message: Mapping[str, Any]) -> str:
    """The message's own text. Mentions of people stay as `<@U123>`."""
    return read_blocks(children(message, "blocks")) or decode(string(message, "text"))


def read_quoted(message: Mapping[str, Any]) -> list[Quote]:
    attachments = (found for found in children(message, "attachments") if not _is_link_preview(found))
    quotes = (Quote(source=_source(found, message), text=_content(found)) for found in attachments)
    return [quote for quote in quotes if quote.text]


def mentioned_users(message: Mapping[str, Any]) -> frozenset[str]:
    """The ids of the people and groups that the message's own text mentions outside code."""
    blocks = children(message, "blocks")
    if read_blocks(blocks):
        return frozenset(mentions_in_blocks(blocks))
    return frozenset(mentions_in(string(message, "text")))


def straighten(text: str) -> str:
    """Undo a phone's typography. For command arguments only: in prose and code it may be meant."""
    return _EN_DASH_OPTION.sub("--", text.translate(_TYPOGRAPHY))


def _is_forward(attachment: Node) -> bool:
    return bool(attachment.get("is_share") or attachment.get("is_msg_unfurl"))


def _is_link_preview(attachment: Node) -> bool:
    unfurled = attachment.get("is_app_unfurl") or string(attachment, "from_url", "original_url")
    return bool(unfurled) and not _is_forward(attachment)


def _source(attachment: Node, message: Node) -> str:
    author_id = string(attachment, "author_id")
    return (
        decode(string(attachment, "author_name", "author_subname", "service_name"))
        or (author_id and f"<@{author_id}>")
        or string(message, "username")
        or string(child(message, "bot_profile"), "name")
        or ("forwarded message" if _is_forward(attachment) else "attachment")
    )


def _content(attachment: Node) -> str:
    forwarded = (read_text(child(entry, "message")) for entry in children(attachment, "message_blocks"))
    parts = [
        decode(string(attachment, "pretext")),
        link_text(string(attachment, "title_link"), decode(string(attachment, "title"))),
        join_lines(forwarded) or decode(string(attachment, "text")),
        *map(_field, children(attachment, "fields")),
        read_blocks(children(attachment, "blocks")),
    ]
    return join_lines(parts) or decode(string(attachment, "fallback"))


def _field(field: Node) -> str:
    value = field.get("value")
    shown = str(value) if isinstance(value, str | int | float) else ""
    return decode(": ".join(filter(None, [string(field, "title"), shown])))
