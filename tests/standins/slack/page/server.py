"""The page's addresses."""

import contextlib
from pathlib import Path

from aiohttp import web

from .actions import ACTIONS
from .render import INLINE_IMAGES, Renderer
from .screen import screen

STATIC = Path(__file__).with_name("static")
OWN_ASSETS_ONLY = {"Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'"}
NO_SCRIPTS = {"Content-Security-Policy": "sandbox", "X-Content-Type-Options": "nosniff"}
LONGEST_POLL = 25


class Page:
    def __init__(self, slack):
        self.banner = self.draft = ""
        self._slack, self._render = slack, Renderer(slack)

    def routes(self):
        return [
            web.get("/", self._index),
            web.get("/archives/{channel}/p{digits}", self._permalink),
            web.static("/page/static", STATIC),
            web.get("/page/screen", self._screen),
            web.get("/page/files/{id}", self._file),
            web.post("/page/do/{action}", self._act),
        ]

    async def _index(self, request):
        return web.FileResponse(STATIC / "index.html", headers=OWN_ASSETS_ONLY)

    async def _permalink(self, request):
        digits = request.match_info["digits"]
        thread = request.query.get("thread_ts", f"{digits[:-6]}.{digits[-6:]}")
        raise web.HTTPFound(f"/?channel={request.match_info['channel']}&thread={thread}")

    async def _screen(self, request):
        """Answers once something has changed since the revision that the browser has."""
        _refuse_other_sites(request)
        slack, query = self._slack, request.query
        with contextlib.suppress(TimeoutError):
            await slack.until(lambda: str(slack.revision) != query.get("after"), LONGEST_POLL)
        shown = screen(slack, self._render, query["user"], query["channel"])
        return web.json_response(
            shown | {"revision": slack.revision, "banner": self.banner, "draft": self.draft}
        )

    async def _file(self, request):
        _refuse_other_sites(request)
        file = self._slack.files.get(request.match_info["id"])
        if file is None or not file.complete:
            raise web.HTTPNotFound
        return web.Response(body=file.data, headers=NO_SCRIPTS | {"Content-Type": _shown_as(file)})

    async def _act(self, request):
        _refuse_other_sites(request)
        if request.match_info["action"] not in ACTIONS:
            raise web.HTTPNotFound
        try:
            result = await ACTIONS[request.match_info["action"]](self._slack, **await request.json())
        except AssertionError as refusal:  # the driver's word for what Slack would not let a person do
            result = {"problem": str(refusal)}
        return web.json_response(result)


def _refuse_other_sites(request):
    """The page can approve commands, so no other site in the same browser may drive it."""
    own = f"http://{request.host}"
    if request.url.host not in ("127.0.0.1", "localhost") or request.headers.get("Origin", own) != own:
        raise web.HTTPForbidden


def _shown_as(file):
    if file.mimetype in INLINE_IMAGES:
        return file.mimetype
    return "application/octet-stream" if b"\0" in file.data else "text/plain; charset=utf-8"
