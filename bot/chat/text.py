"""Measuring, cutting and cleaning the text that people read or type."""

import re

from core.screen.masking import mask

ELLIPSIS = "…"
LONGEST_NOTICE = 600
LONGEST_INLINE_CODE = 2800
_BEYOND_PLAIN_ASCII = re.compile(r"[^\t\n -~]")
# Fillers and variation selectors: Python calls them printable, but they leave no mark.
_INKLESS = re.compile(
    r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)
_TYPOGRAPHY = str.maketrans(
    dict.fromkeys("‘’‚‛", "'")
    | dict.fromkeys("“”„‟", '"')
    | dict.fromkeys("\u00a0\u2007\u202f", " ")
    | {"—": "--", "…": "..."}
)
# Elsewhere an en dash is a range or punctuation, and was meant.
_EN_DASH_OPTION = re.compile(r"(?<!\S)–(?=[A-Za-z])")


def short(text: str, limit: int = LONGEST_NOTICE) -> str:
    """Masked before it is cut, because half of a secret no longer looks like one."""
    return clip(mask(text), limit)


def one_line(text: str, limit: int = 100) -> str:
    return clip(reveal(mask(" ".join(text.split()))), limit)


def length(text: str) -> int:
    """The length in UTF-16 units. It is never less than `len`, so it is safe however a platform counts."""
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def clip(text: str, limit: int) -> str:
    """The text within `limit`, ending in an ellipsis if anything was cut."""
    if _head(text, limit) == text:
        return text
    return _head(text, limit - 1) + ELLIPSIS if limit > 0 else ""


def split_text(text: str, limit: int) -> list[str]:
    """Pieces within `limit` that add up to the text, cut after a line, or failing that after a word."""
    pieces = []
    start = 0
    while start < len(text):
        piece = _head(text[start : start + limit], limit)
        if not piece:
            raise ValueError(f"A limit of {limit} leaves no room for a character.")
        if start + len(piece) < len(text):
            piece = piece[: _best_cut(piece)]
        pieces.append(piece)
        start += len(piece)
    return pieces


def _best_cut(piece: str) -> int:
    return piece.rfind("\n") + 1 or piece.rfind(" ", len(piece) // 2) + 1 or len(piece)


def _head(text: str, limit: int) -> str:
    head = text[: max(limit, 0)]
    while head and (excess := length(head) - limit) > 0:
        # A character is at most two units, so this never drops more than it must.
        head = head[: -((excess + 1) // 2)]
    return head


def reveal(text: str) -> str:
    """Spell out as escapes the characters that are invisible, pass for a space or reorder the text."""
    return _BEYOND_PLAIN_ASCII.sub(lambda found: _visible(found[0]), text)


def _visible(character: str) -> str:
    if character.isprintable() and not _INKLESS.match(character):
        return character
    return character.encode("unicode_escape").decode()


def straighten(text: str) -> str:
    """Undo a phone's typography. For command arguments only: in prose and code it may be meant."""
    return _EN_DASH_OPTION.sub("--", text.translate(_TYPOGRAPHY))
