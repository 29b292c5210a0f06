"""Liveness and readiness."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from aiohttp import web

from storage.database import Database


@dataclass(frozen=True)
class Health:
    database: Database
    parts: Mapping[str, Callable[[], bool]]

    @property
    def routes(self) -> list[web.RouteDef]:
        return [web.get("/healthz", self._alive), web.get("/readyz", self._ready)]

    async def _alive(self, _request: web.Request) -> web.Response:
        return web.json_response({"alive": True})

    async def _ready(self, _request: web.Request) -> web.Response:
        ready = {"database": await self.database.is_open()} | {
            name: check() for name, check in self.parts.items()
        }
        return web.json_response(ready, status=200 if all(ready.values()) else 503)
