"""Hides secrets in what is shown, where stopping would be no help: messages, pages, logs and diffs.

People approve the commands that they read through this. So a mask covers only characters that mean
nothing to a shell, never crosses whitespace, and leaves each word in its place.
"""

import re
from collections.abc import Collection, Iterable
from typing import Any

from core.screen.patterns import PRIVATE_KEY, Spot, spots

MASK = "••••"
_HIDDEN = re.compile(r"[\w.%+=,:-]+", re.ASCII)
# Short runs stay, or a line that is really a program's path could pass for part of a key.
_HIDDEN_IN_KEY = re.compile(r"[A-Za-z0-9][A-Za-z0-9+]{7,}")


def mask(text: str) -> str:
    """Mask before you cut: half of a secret no longer looks like one."""
    return _masked(text, spots(text))


def mask_bytes(content: bytes) -> bytes:
    """For a log, in whatever encoding."""
    return mask(content.decode(errors="surrogateescape")).encode(errors="surrogateescape")


def mask_patch(patch: str, held: Collection[str] = ()) -> str:
    """So that it still applies, placeholders stay, such as a test database's password, and `held` values."""
    likely = (spot for spot in spots(patch) if spot.is_likely)
    return _masked(patch, (spot for spot in likely if patch[spot.start : spot.stop] not in held))


def mask_json(value: Any, exact: Collection[str] = ()) -> Any:
    """Every text in it, but for the fields named `exact`."""
    match value:
        case str():
            return mask(value)
        case list() | tuple():
            return [mask_json(item, exact) for item in value]
        case dict():
            return {
                mask(key): item if key in exact else mask_json(item, exact) for key, item in value.items()
            }
    return value


def _masked(text: str, found: Iterable[Spot]) -> str:
    pieces, done = list[str](), 0
    for spot in sorted(found, key=lambda spot: (spot.start, -spot.hidden_from)):
        if spot.stop > done:
            start = max(spot.hidden_from, done)
            hidden = _HIDDEN_IN_KEY if spot.kind == PRIVATE_KEY else _HIDDEN
            shown = hidden.sub(MASK, text[start : spot.stop])
            # Two shapes may disagree on where one secret ends.
            pieces += [text[done:start], shown.removeprefix(MASK) if pieces and start == done else shown]
            done = spot.stop
    return "".join([*pieces, text[done:]])
