"""A script that turns a page into Markdown, in a process that may crash or be killed.

Its input is a line of JSON with the page's URL, its character set and whether it is HTML, and then the page.
It prints the text as JSON, and can import nothing of the service.
"""

import json
import re
import resource
import sys
from contextlib import suppress
from urllib.parse import urljoin

MOST_MEMORY = 1_000_000_000
MOST_TAGS = 30_000
_WIDE = re.compile(r"\d\d")
_UNSEEN = ("script", "style", "noscript", "template", "svg", "iframe", "nav")


def from_html(html: str, url: str) -> str:
    from bs4 import BeautifulSoup, ParserRejectedMarkup
    from markdownify import MarkdownConverter

    *tags, rest = html.split("<", MOST_TAGS)
    is_cut = "<" in rest
    try:
        # Without a tag in front, BeautifulSoup warns about a page that looks like a URL or like XML.
        soup = BeautifulSoup("<div>" + ("<".join(tags) if is_cut else html), "html.parser")
    except ParserRejectedMarkup:
        sys.exit("its HTML is malformed")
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


def convert(content: bytes, url: str, charset: str, is_html: bool) -> str:
    try:
        text = content.decode(charset, errors="replace").removeprefix("\ufeff")
    except (LookupError, ValueError):
        sys.exit("it names an unknown character set")
    return from_html(text, url) if is_html else text


if __name__ == "__main__":
    # macOS refuses this limit.
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_DATA, (MOST_MEMORY, MOST_MEMORY))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    sys.tracebacklimit = 0
    about = json.loads(sys.stdin.buffer.readline())
    json.dump(convert(sys.stdin.buffer.read(), **about), sys.stdout)
