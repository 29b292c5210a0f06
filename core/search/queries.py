"""Reads what someone typed into the search box. Nothing is a syntax error."""

import re
from dataclasses import dataclass

from core.search.words import pairs_in, words_in
from storage.derived.texts import Phrase, Query

MOST_WORDS = 40
SHORTEST_PREFIX = 3
_QUOTES = '"“”„«»「」『』＂'
_PIECE = re.compile(
    rf"(?P<minus>-(?=[^\W\d_]{{{SHORTEST_PREFIX}}}|[{_QUOTES}]))?"
    rf"(?:[{_QUOTES}](?P<quoted>[^{_QUOTES}]*)[{_QUOTES}]|(?P<bare>[^\s{_QUOTES}]+))"
)


@dataclass(frozen=True)
class Typed:
    query: Query
    left_out: tuple[str, ...]
    """As they were typed, the pieces that a session must not have."""
    is_cut: bool


def parse(text: str) -> Typed:
    """`rm -rf` and `--force` are words, and so is NOT, which error messages are full of."""
    wanted: list[tuple[Phrase, ...]] = []
    unwanted: dict[Phrase, str] = {}
    room, is_alternative = MOST_WORDS, False
    for piece in _PIECE.finditer(text):
        if wanted and piece[0] in ("OR", "AND"):
            is_alternative = piece[0] == "OR"
            continue
        typed = piece["bare"] or piece["quoted"]
        words = [each.folded for each in words_in(typed)]
        kept, room = tuple(words[: max(room, 0)]), room - len(words)
        if not kept:
            continue
        # Alone, `-Wall` can only be something to look for.
        is_unwanted = bool(piece["minus"] and wanted)
        may_go_on = not is_unwanted and len(kept[-1]) >= SHORTEST_PREFIX
        is_prefix = bool(piece["bare"]) and (may_go_on or typed.endswith("*"))
        phrase = Phrase(kept, is_prefix, tuple(pairs_in(kept)))
        if is_unwanted:
            unwanted[phrase] = typed
        else:
            wanted.append((*wanted.pop(), phrase) if is_alternative else (phrase,))
        is_alternative = False
    return Typed(
        Query(tuple(dict.fromkeys(wanted)), tuple(unwanted)), tuple(unwanted.values()), is_cut=room < 0
    )
