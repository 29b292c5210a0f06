"""A web server on loopback that keeps what it was sent, and answers as a test tells it."""

import asyncio
from dataclasses import dataclass

from aiohttp import web


@dataclass(frozen=True)
class Visit:
    path: str
    query: dict
    headers: dict
    body: bytes


class Site:
    def __init__(self):
        self.visits, self.pages = [], {}
        """`pages` maps a path to the arguments of its response, or to None if it never answers."""
        self._closing = asyncio.Event()

    async def __aenter__(self):
        app = web.Application()
        app.router.add_route("*", "/{path:.*}", self._answer)
        self._runner = web.AppRunner(app)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.host = f"127.0.0.1:{self._runner.addresses[0][1]}"
        self.url = f"http://{self.host}"
        return self

    async def __aexit__(self, *exception):
        self._closing.set()
        await self._runner.cleanup()

    def at(self, path):
        return [visit for visit in self.visits if visit.path == path]

    async def _answer(self, request):
        self.visits.append(
            Visit(request.path, dict(request.query), dict(request.headers), await request.read())
        )
        if (page := self.pages.get(request.path, {})) is None:
            await self._closing.wait()
        return web.Response(**page or {})
