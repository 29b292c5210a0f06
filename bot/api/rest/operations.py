"""A route's one declaration, from which it is both served and documented.

A handler's `body`, `query` and `headers` parameters are parsed by their annotations.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar, get_type_hints

from aiohttp import web
from pydantic import BaseModel, ValidationError

from bot.api.inputs import explain
from bot.api.limits import parse_json, read_body
from bot.api.masking import masked_json
from bot.api.problems import ProblemError
from bot.api.rest.context import RequestContext

Handler = Callable[..., Awaitable[BaseModel | web.StreamResponse | None]]
H = TypeVar("H", bound=Handler)
PARTS = ("query", "headers", "body")
PRIVATE = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


@dataclass(frozen=True)
class Operation:
    method: str
    path: str
    handler: Handler
    status: int
    media_type: str

    @cached_property
    def takes(self) -> dict[str, type[BaseModel]]:
        hints = get_type_hints(self.handler)
        return {part: hints[part] for part in PARTS if part in hints}

    @cached_property
    def gives(self) -> type[BaseModel] | None:
        returned = get_type_hints(self.handler)["return"]
        return returned if issubclass(returned, BaseModel) else None

    async def answer(self, context: RequestContext) -> web.StreamResponse:
        parts = {part: await _parse(part, model, context.request) for part, model in self.takes.items()}
        result = await self.handler(context, **parts)
        if isinstance(result, BaseModel):
            return web.json_response(text=masked_json(result), status=self.status, headers=PRIVATE)
        return web.Response(status=self.status) if result is None else result


@dataclass(frozen=True)
class Operations:
    declared: list[Operation] = field(default_factory=list)

    def __call__(
        self, route: str, status: int = 200, media_type: str = "application/json"
    ) -> Callable[[H], H]:
        def declare(handler: H) -> H:
            method, path = route.split()
            self.declared.append(Operation(method, path, handler, status, media_type))
            return handler

        return declare


def text_response(masked: str, media_type: str) -> web.Response:
    return web.Response(text=masked, content_type=media_type, headers=PRIVATE)


async def _parse(part: str, model: type[BaseModel], request: web.Request) -> BaseModel:
    given: Any = {name: value for name, value in request.query.items() if value}
    if part == "headers":
        names = (str(each.alias) for each in model.model_fields.values())
        given = {name: request.headers[name] for name in names if request.headers.get(name)}
    elif part == "body":
        given = parse_json(await read_body(request) or b"{}")
    try:
        return model.model_validate(given)
    except ValidationError as error:
        raise ProblemError(400, explain(error, part)) from None
