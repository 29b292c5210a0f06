"""The model's Markdown as HTML that runs nothing and fetches nothing."""

import re
from collections.abc import Iterable, Iterator
from functools import cache

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup

from core.screen.masking import mask

_BARE_URL = re.compile(r"""(https?://[^\s<>"]*[^\s<>"'.,;:!?)\]])""")


def is_web_address(url: str | None) -> bool:
    return (url or "").lower().startswith(("https://", "http://"))


def as_html(source: str) -> Markup:
    parser = _parser()
    tokens = parser.parse(mask(source))
    for token in tokens:
        # A table's alignment comes as an inline style, which the page's policy forbids.
        if style := token.attrs.pop("style", None):
            token.attrs["class"] = str(style).removeprefix("text-align:")
        if token.type == "table_open":
            # A wide one scrolls, which a keyboard can do only to what has the focus.
            token.attrs["tabindex"] = "0"
        token.children = token.children and [
            each for child in _linked(token.children) for each in _inert(child)
        ]
    return Markup(parser.renderer.render(tokens, parser.options, {}))


def _linked(tokens: Iterable[Token]) -> Iterator[Token]:
    """Models write addresses bare, which CommonMark leaves as text."""
    depth = 0
    for token in tokens:
        depth += token.nesting if token.tag == "a" else 0
        if token.type != "text" or depth:
            yield token
            continue
        for index, piece in enumerate(_BARE_URL.split(token.content)):
            yield from _link(piece, piece) if index % 2 else [Token("text", "", 0, content=piece)]


def _link(href: str, label: str) -> list[Token]:
    opening = Token("link_open", "a", 1, attrs={"href": href})
    return [*_inert(opening), Token("text", "", 0, content=label), Token("link_close", "a", -1)]


def _inert(token: Token) -> list[Token]:
    """An image becomes a link to it, and a link that isn't to the web keeps only its text."""
    if token.type == "image":
        return _link(str(token.attrs["src"]), f"Image: {token.content or 'untitled'}")
    if token.type == "link_open":
        href = str(token.attrs["href"])
        token.attrs = {"href": href, "title": href, "rel": "noreferrer"} if is_web_address(href) else {}
    return [token]


@cache
def _parser() -> MarkdownIt:
    return MarkdownIt("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"])
