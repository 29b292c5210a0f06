"""A page is converted apart from the service."""

import pytest

from core.web import pages
from core.web.download import HttpResponse, WebError


def page(content, charset="utf-8"):
    return HttpResponse(200, None, "text/html", charset, content, is_whole=True)


async def test_a_page_that_keeps_its_parser_busy_is_given_up(agent, monkeypatch):
    monkeypatch.setattr(pages, "CONVERT_SECONDS", 0.5)
    # Decoding this takes time by the square of its length: minutes.
    slow = page(b"a" * 1_000_000 + b"-" + b"ba" * 500_000, "punycode")

    with pytest.raises(WebError, match=r"can't be read: .* Download it with a command"):
        await pages.as_markdown(agent.workspace.host, slow, "https://example.com/")


async def test_the_converter_says_why_it_failed(agent):
    with pytest.raises(WebError, match="can't be read: it names an unknown character set"):
        await pages.as_markdown(agent.workspace.host, page(b"<p>a", "runic"), "https://example.com/")
