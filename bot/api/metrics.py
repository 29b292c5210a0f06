"""`GET /metrics`. It takes a client's token, and shows that client's projects, or all if it has none."""

import asyncio

from aiohttp import web

from bot.api.problems import answering_problems
from bot.api.rest.access import Access
from core.agent.journal import CommitObserver
from core.config.people import client_id
from core.config.secrets import Secrets
from core.sessions.governance import Governance
from storage.database import Database

MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class Metrics:
    def __init__(self, database: Database, governance: Governance, secrets: Secrets) -> None:
        settings = governance.settings
        self._database, self._access, self._turn = database, Access(governance, secrets), asyncio.Lock()
        self._projects = {
            client_id(name): client.projects or tuple(settings.projects)
            for name, client in settings.clients.items()
        }
        # With no client, nobody gets past the door, so nothing is measured.
        if self._projects:
            from bot.api.meters import Meters

            self._meters = Meters(settings.projects)

    @property
    def routes(self) -> list[web.RouteDef]:
        return [web.get("/metrics", answering_problems(self._scrape))]

    def witness(self) -> CommitObserver | None:
        return self._meters.witness() if self._projects else None

    async def _scrape(self, request: web.Request) -> web.Response:
        projects = self._projects[self._access.admit(request).id]
        async with self._turn:
            await self._database.read(self._meters.measure)
            body = await asyncio.to_thread(self._meters.render, projects)
        return web.Response(body=body, headers={"Content-Type": MEDIA_TYPE})
