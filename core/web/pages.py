"""Turns a page into Markdown."""

import re
from contextlib import suppress
from urllib.parse import urljoin

from bs4 import BeautifulSoup, ParserRejectedMarkup
from markdownify import MarkdownConverter

from core.models.storable import storable
from core.web.download import HttpResponse, WebError

MOST_TAGS = 30_000
_HTML = ("text/html", "application/xhtml+xml")
_TEXT_ENDINGS = ("json", "xml", "yaml", "javascript", "toml")
_WIDE = re.compile(r"\d\d")
_UNSEEN = ("script", "style", "noscript", "template", "svg", "iframe", "nav")


def as_markdown(answer: HttpResponse, url: str) -> str:
    """Blocks."""
    kind = answer.media_type
    if not (kind.startswith("text/") or kind.endswith(_TEXT_ENDINGS)):
        raise WebError(f"That is {kind[:100]}, not text. Download it with a command instead.")
    try:
        text = answer.content.decode(answer.charset, errors="replace")
    except (LookupError, ValueError):
        raise WebError("The page names an unknown character set. Download it with a command.") from None
    text = storable(text.removeprefix("\ufeff"))
    return from_html(text, url) if kind in _HTML else text


def from_html(html: str, url: str) -> str:
    *tags, rest = html.split("<", MOST_TAGS)
    is_cut = "<" in rest
    try:
        # Without a tag in front, BeautifulSoup warns about a page that looks like a URL or like XML.
        soup = BeautifulSoup("<div>" + ("<".join(tags) if is_cut else html), "html.parser")
    except ParserRejectedMarkup:
        raise WebError("The page's HTML can't be read. Download it with a command.") from None
    for unseen in soup.find_all(_UNSEEN):
        unseen.extract()
    for link in soup.find_all("a", href=True):
        with suppress(ValueError):
            link["href"] = urljoin(url, str(link["href"]))
    # Each spanned column is written out, so a small page could make hundreds of megabytes.
    for cell in soup.find_all(colspan=_WIDE):
        del cell["colspan"]
    for image in soup.find_all("img"):
        image.replace_with(str(image.get("alt", "")))
    try:
        markdown = MarkdownConverter(heading_style="ATX", escape_underscores=False).convert_soup(soup).strip()
    except RecursionError:
        # HTML lets <p> and <li> stay unclosed, and this parser nests each in the one before.
        markdown = soup.get_text("\n", strip=True)
    return markdown + f"\n[Cut after {MOST_TAGS:,} tags. A command can download all of it.]" * is_cut
