"""Inline Markdown as the leaves of a rich_text block."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from markdown_it.token import Token

MAX_URL_LENGTH = 2_000
# One definition can be used any number of times, and every use repeats its address.
MAX_REFERENCE_LENGTH = 300

_STYLES = {"strong": "bold", "em": "italic", "s": "strike"}
_WEB_ADDRESS = re.compile(r"(?:https?://\w|mailto:\w)[^\s<>|]*")
_BARE_ADDRESS = re.compile(r"""(https?://[^\s<>|"]*[\w/=])""")


@dataclass(frozen=True)
class Leaf:
    text: str
    styles: frozenset[str] = frozenset()
    url: str = ""

    @property
    def plain(self) -> str:
        return self.text if self.url in ("", self.text) else f"{self.text} ({self.url})"

    def element(self) -> dict[str, Any]:
        kind = {"type": "link", "url": self.url} if self.url else {"type": "text"}
        style = {"style": dict.fromkeys(sorted(self.styles), True)} if self.styles else {}
        return {**kind, "text": self.text, **style}


def is_linkable(url: str) -> bool:
    return len(url) <= MAX_URL_LENGTH and _WEB_ADDRESS.fullmatch(url) is not None


def read_leaves(tokens: Iterable[Token], *, bold: bool = False) -> Iterator[Leaf]:
    depths = Counter(bold=int(bold))
    remaining = iter(tokens)
    for token in remaining:
        styles = frozenset(+depths)
        if token.tag in _STYLES:
            depths[_STYLES[token.tag]] += token.nesting
        elif token.type == "link_open":
            yield from _link(token, takewhile(lambda inner: inner.type != "link_close", remaining), styles)
        elif token.type == "image":
            yield from _link(token, token.children or [], styles)
        elif token.type == "code_inline":
            yield Leaf(token.content, styles | {"code"})
        else:
            yield from linkify(text_of(token), styles)


def linkify(text: str, styles: frozenset[str] = frozenset()) -> Iterator[Leaf]:
    for part in filter(None, _BARE_ADDRESS.split(text)):
        yield Leaf(part, styles, part if is_linkable(part) else "")


def text_of(token: Token) -> str:
    return "\n" if token.type in ("softbreak", "hardbreak") else token.content


def _link(token: Token, inside: Iterable[Token], styles: frozenset[str]) -> Iterator[Leaf]:
    url = str(token.attrs.get("href") or token.attrs.get("src") or "")
    label = "".join(leaf.plain for leaf in read_leaves(inside))
    if "label" in token.meta:
        # The definition is shown where it stands, so its address and title can't get lost.
        usable = len(url) <= MAX_REFERENCE_LENGTH and is_linkable(url)
        yield Leaf(label or url, styles, url) if usable else Leaf(f"[{label}]", styles)
        return
    link = Leaf(label or url, styles, url)
    yield link if is_linkable(url) else Leaf(link.plain, styles)
    if title := token.attrs.get("title"):
        yield Leaf(f" ({title})", styles)
