"""Showing someone else's text in Slack so that it stays text."""

import re

from bot.slack.text.lengths import clip, length, split_text
from bot.slack.text.masking import mask

__all__ = ["clip", "escape", "length", "mask", "plain_pages", "reveal", "split_text"]

PLAIN_PAGE_LENGTH = 3_900

# No word boundary: a later cut could turn "@hereafter" into "@here".
_BARE_BROADCAST = re.compile(r"@(?=here|channel|everyone)", re.IGNORECASE)
_OPEN_ENTITY = re.compile(r"&[a-z]*\Z")
_BEYOND_PLAIN_ASCII = re.compile(r"[^\t\n -~]")
# Fillers and variation selectors: Python calls them printable, but they leave no mark.
_INKLESS = re.compile(
    r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)


def escape(text: str) -> str:
    """Make text inert in mrkdwn and in a message's `text` field."""
    escaped = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return _BARE_BROADCAST.sub("@\N{ZERO WIDTH SPACE}", escaped)


def plain_pages(text: str) -> list[str]:
    """The escaped text in pieces that each fit a message. Slack refuses blank ones, so there are none."""
    pages = []
    carried = ""
    for piece in split_text(escape(text), PLAIN_PAGE_LENGTH - len("&amp")):
        page = carried + piece
        carried = entity[0] if (entity := _OPEN_ENTITY.search(page)) else ""
        pages.append(page.removesuffix(carried))
    return [page for page in pages if page.strip()]


def reveal(text: str) -> str:
    """Spell out as escapes the characters that are invisible, pass for a space or reorder the text."""
    return _BEYOND_PLAIN_ASCII.sub(lambda found: _visible(found[0]), text)


def _visible(character: str) -> str:
    if character.isprintable() and not _INKLESS.match(character):
        return character
    return character.encode("unicode_escape").decode()
