"""A server over Streamable HTTP."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import httpx2
from mcp.client.streamable_http import streamable_http_client

from core.config.extensions import McpSettings
from core.config.secrets import Secrets
from core.errors import ConfigError
from core.extensions.mcp.wire import LARGEST_MESSAGE, TOO_LARGE, Health

CONNECT_SECONDS = 10
_TO_CHECK = {401: "token_env", 403: "token_env", 404: "url", 405: "url"}


def headers(name: str, settings: McpSettings, secrets: Secrets) -> dict[str, str]:
    values = {variable: secrets.require(variable, f"mcp.{name}") for variable in settings.secret_names}
    if unfit := [variable for variable, value in values.items() if not _suits_a_header(value)]:
        raise ConfigError(f"{unfit[0]} holds a character that can't be in a header. Copy its value again.")
    named = {header: values[variable] for header, variable in settings.header_env.items()}
    return named | ({"Authorization": f"Bearer {values[settings.token_env]}"} if settings.token_env else {})


def _suits_a_header(value: str) -> bool:
    return value.isascii() and value.isprintable()


@asynccontextmanager
async def http(url: str, own_headers: Mapping[str, str], health: Health) -> AsyncIterator[Any]:
    async with (
        httpx2.AsyncClient(
            # Uncompressed, so that the limit on a message holds for what it unpacks to.
            headers={"Accept-Encoding": "identity", **own_headers},
            # Each request has a deadline of its own.
            timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
            event_hooks={"response": [partial(_inspect, health)]},
        ) as client,
        streamable_http_client(
            url, http_client=client, max_sse_event_size=LARGEST_MESSAGE, keep_open_on_network_error=True
        ) as streams,
    ):
        yield streams


async def _inspect(health: Health, response: httpx2.Response) -> None:
    if response.request.method == "POST":
        health.cause = _refusal(response) if response.is_error else ""
    is_events = response.headers.get("content-type", "").lower().startswith("text/event-stream")
    if not is_events and isinstance(response.stream, httpx2.AsyncByteStream):
        response.stream = _Bounded(response.stream, health)


def _refusal(response: httpx2.Response) -> str:
    status = response.status_code
    if status == httpx2.codes.NOT_FOUND and "Mcp-Session-Id" in response.request.headers:
        return "it has forgotten this connection"
    return f"it answered {status}" + (f"; check '{_TO_CHECK[status]}'" if status in _TO_CHECK else "")


class _Bounded(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream, health: Health) -> None:
        self._stream, self._health = stream, health

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            if (size := size + len(chunk)) > LARGEST_MESSAGE:
                self._health.cause = TOO_LARGE
                raise httpx2.ReadError(TOO_LARGE)
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()
