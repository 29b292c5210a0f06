"""The model's Markdown as HTML that runs nothing and fetches nothing."""

from functools import cache

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup

from bot.slack.text.safety import mask


def is_web_address(url: str | None) -> bool:
    return (url or "").lower().startswith(("https://", "http://"))


def as_html(source: str) -> Markup:
    parser = _parser()
    tokens = parser.parse(mask(source))
    for token in tokens:
        # A table's alignment comes as an inline style, which the page's policy forbids.
        if style := token.attrs.pop("style", None):
            token.attrs["class"] = str(style).removeprefix("text-align:")
        token.children = token.children and [each for child in token.children for each in _inert(child)]
    return Markup(parser.renderer.render(tokens, parser.options, {}))


def _inert(token: Token) -> list[Token]:
    """An image becomes a link to it, and a link that isn't to the web keeps only its text."""
    if token.type == "image":
        opening = Token("link_open", "a", 1, attrs={"href": token.attrs["src"]})
        label = Token("text", "", 0, content=f"Image: {token.content or 'untitled'}")
        return [*_inert(opening), label, Token("link_close", "a", -1)]
    if token.type == "link_open":
        href = str(token.attrs["href"])
        token.attrs = {"href": href, "title": href, "rel": "noreferrer"} if is_web_address(href) else {}
    return [token]


@cache
def _parser() -> MarkdownIt:
    return MarkdownIt("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"])
