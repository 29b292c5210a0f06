"""The REST API's routes. Every one under /v1 needs a client's token."""

import asyncio
import json
from collections import defaultdict
from collections.abc import Mapping
from functools import cache, partial

from aiohttp import web

from bot.api.auth import TokenAuth
from bot.api.problems import ProblemError, answering_problems
from bot.api.rest import artifacts, commands, forgetting, insights, runs, schedules, sessions, stream, waits
from bot.api.rest.context import ApiServices, RequestContext
from bot.api.rest.openapi import document
from bot.api.rest.operations import Operation
from bot.api.rest.watches import Watches
from core.config.secrets import Secrets

OPERATIONS = [
    operation
    for module in (runs, sessions, stream, waits, artifacts, schedules, commands, forgetting, insights)
    for operation in module.operation.declared
]


class RestApi:
    def __init__(self, services: ApiServices, secrets: Secrets) -> None:
        self._services = services
        self._auth = TokenAuth(services.verbs.governance, secrets)
        self._watches = Watches(services.database)

    @property
    def routes(self) -> list[web.RouteDef]:
        paths: dict[str, dict[str, Operation]] = defaultdict(dict)
        for operation in OPERATIONS:
            paths[operation.path][operation.method] = operation
        paths["/v1/{unknown:.*}"] = {}
        return [
            web.get("/openapi.json", _schema),
            *(
                web.route("*", path, answering_problems(partial(self._serve, own)))
                for path, own in paths.items()
            ),
        ]

    async def _serve(self, by_method: Mapping[str, Operation], request: web.Request) -> web.StreamResponse:
        actor = self._auth.admit(request)
        if not actor.projects:
            raise ProblemError(
                403, "This token has no projects, so it only reads /metrics. Use one that has."
            )
        if not by_method:
            raise ProblemError(404, "There is no such route. /openapi.json lists them all.")
        if request.method not in by_method:
            raise ProblemError(
                405, f"This route takes {' and '.join(by_method)}.", {"Allow": ", ".join(by_method)}
            )
        context = RequestContext(
            **vars(self._services), auth=self._auth, watches=self._watches, request=request, actor=actor
        )
        return await by_method[request.method].answer(context)


async def _schema(_request: web.Request) -> web.Response:
    return web.json_response(text=await asyncio.to_thread(_schema_text))


@cache
def _schema_text() -> str:
    return json.dumps(document(OPERATIONS))
