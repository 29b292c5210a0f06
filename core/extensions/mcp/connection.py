"""One connection to one server."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from typing import Any

from mcp import Client, types

from core.config.extensions import McpSettings
from core.config.secrets import Secrets
from core.extensions.mcp import transports
from core.extensions.mcp.transports import ServerUnreachable, TransportHealth
from core.network.obstacles import obstacle_behind

# npx and uvx may have to download the server first.
START_SECONDS = 60
MOST_PAGES = 50
LONGEST_CAUSE = 500

# It logs a traceback for failures that we report in one line.
logging.getLogger("mcp").setLevel(logging.CRITICAL)


@dataclass(frozen=True)
class McpConnection:
    client: Client
    health: TransportHealth

    async def tools(self) -> list[types.Tool]:
        found, cursor = [], None
        for _ in range(MOST_PAGES):
            page = await self.client.list_tools(cursor=cursor)
            found += page.tools
            if not (cursor := page.next_cursor):
                return found
        raise ServerUnreachable(f"its list of tools has more than {MOST_PAGES} pages")


class McpConnector:
    def __init__(self, name: str, settings: McpSettings, secrets: Secrets) -> None:
        """A missing secret is an error here, at start-up."""
        self._secrets = secrets
        self._transport: Callable[[TransportHealth], AbstractAsyncContextManager[Any]] = (
            partial(transports.http, settings.url, transports.headers(name, settings, secrets))
            if settings.url
            else partial(transports.stdio, settings, transports.environment(name, settings, secrets), secrets)
        )

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[McpConnection]:
        """Whatever fails, in the block too, comes out as `Unreachable`."""
        health, me = (
            TransportHealth(),
            types.Implementation(name="threadsmith", version=version("threadsmith")),
        )
        # Validating results would run the server's regular expressions on our event loop.
        client = Client(self._transport(health), client_info=me, cache=None, validate_tool_results=False)
        try:
            async with asyncio.timeout(START_SECONDS) as limit, client:
                limit.reschedule(None)
                yield McpConnection(client, health)
        except Exception as error:
            raise ServerUnreachable(self.explain(error, health)) from None
        finally:
            health.lost.set()

    def explain(self, error: BaseException, health: TransportHealth) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, TimeoutError):
            return "it didn't answer in time"
        if obstacle := obstacle_behind(error):
            return str(obstacle)
        cause = health.cause or str(error.__cause__ or "") or str(error) or type(error).__name__
        return " ".join(self._secrets.redact(cause).split())[:LONGEST_CAUSE].rstrip(".")
