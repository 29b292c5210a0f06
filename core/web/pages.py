"""Has the converter turn a page into Markdown.

It runs apart from the service and within limits, because a crafted page can keep a parser busy for minutes.
"""

import asyncio
import json
from importlib.resources import files

import anyio
from anyio.lowlevel import RunVar

from core.models.storable import storable
from core.sandbox.isolation import run_isolated
from core.sandbox.launcher import Host
from core.sandbox.processes import Bounds
from core.web.download import HttpResponse, WebError

CONVERT_SECONDS: float = 30
LARGEST_TEXT = 30_000_000
MOST_AT_ONCE = 2
_SOURCE = files(__package__).joinpath("converter.py").read_text()
_LIBRARIES = ("bs4", "markdownify", "soupsieve")
_HTML = ("text/html", "application/xhtml+xml")
_TEXT_ENDINGS = ("json", "xml", "yaml", "javascript", "toml")
_turns: RunVar[anyio.Semaphore] = RunVar("conversions")


async def as_markdown(host: Host, answer: HttpResponse, url: str) -> str:
    kind = answer.media_type
    if not (kind.startswith("text/") or kind.endswith(_TEXT_ENDINGS)):
        raise WebError(f"That is {kind[:100]}, not text. Download it with a command instead.")
    about = json.dumps({"url": url, "charset": answer.charset, "is_html": kind in _HTML})
    page, bounds = b"%b\n%b" % (about.encode(), answer.content), Bounds(CONVERT_SECONDS, LARGEST_TEXT)
    _turns.set(turns := _turns.get(anyio.Semaphore(MOST_AT_ONCE)))
    async with turns:
        process = await run_isolated(host, _SOURCE, _LIBRARIES, [], page, bounds)
    if not process.ok:
        raise WebError(f"The page can't be read: {process.complaint}. Download it with a command.")
    return await asyncio.to_thread(lambda: storable(json.loads(process.stdout)))
