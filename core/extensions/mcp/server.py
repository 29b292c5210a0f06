"""Keeps one server connected, in the background, and its pins up to date."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import structlog

from core.config.extensions import tool_name
from core.config.loading import Config
from core.errors import ConfigError
from core.extensions.mcp import pinning
from core.extensions.mcp.connection import START_SECONDS, McpConnection, McpConnector
from core.extensions.mcp.listing import ToolListing, read_listing
from core.extensions.mcp.transports import ServerUnreachable
from core.sandbox.processes import within
from storage.database import Database
from storage.engine import inspection
from storage.projects import pins

FIRST_PAUSE_SECONDS = 1
LONGEST_PAUSE_SECONDS = 60
LOOK_EVERY_SECONDS = 60
FIRST_SIGHT_SECONDS = 5
MOST_REMEMBERED = 500

logger = structlog.get_logger()


class McpServer:
    def __init__(self, name: str, config: Config, database: Database) -> None:
        self.name, self.settings = name, config.settings.mcp[name]
        self.connector = McpConnector(name, self.settings, config.secrets)
        self.tool_names = list(dict.fromkeys(tool_name(name, tool) for tool in self.settings.tools))
        self._secrets, self._database = config.secrets, database
        self._connection: McpConnection | None = None
        self._problem = ""
        self._warned: set[str] = set()
        self._calls = 0
        self._wanted = asyncio.Event()
        self._attempt = self._first_attempt = asyncio.Event()
        self._first_sight_by = time.monotonic() + FIRST_SIGHT_SECONDS

    async def keep_connected(self) -> None:
        if not self.tool_names:
            self._warn("It isn't used, because 'tools' allows none. `threadsmith doctor` lists them.")
            return
        pause = FIRST_PAUSE_SECONDS
        while True:
            began = time.monotonic()
            await self._connect_and_watch()
            has_lasted = time.monotonic() - began > LONGEST_PAUSE_SECONDS
            pause = FIRST_PAUSE_SECONDS if has_lasted else min(pause * 2, LONGEST_PAUSE_SECONDS)
            await within(pause, self._wanted)

    async def first_sight(self) -> None:
        """Just after a start, a run waits a moment for tools that have never been seen."""
        if (left := self._first_sight_by - time.monotonic()) > 0:
            await within(left, self._first_attempt)

    async def checked(self) -> tuple[McpConnection, ToolListing]:
        """A connection that has just answered, and its answer. One found dead is replaced once."""
        with suppress(ServerUnreachable):
            if self._connection and not self._connection.health.lost.is_set():
                return self._connection, await self._look(self._connection)
        self._wanted.set()
        await self._attempt.wait()
        if not (connection := self._connection):
            raise ServerUnreachable(self._problem)
        return connection, await self._look(connection)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self._calls += 1
        try:
            yield
        finally:
            self._calls -= 1

    async def _connect_and_watch(self) -> None:
        try:
            async with self.connector.connect() as connection:
                async with asyncio.timeout(START_SECONDS):
                    await self._look(connection)
                logger.info(f"MCP server {self.name} is connected")
                self._connection = connection
                self._warned.discard(self._outage)
                self._end_attempt()
                await self._watch(connection)
        except ServerUnreachable as error:
            self._problem = str(error)
            self._warn(self._outage)
        had_connected, self._connection = self._connection, None
        if not had_connected:
            self._end_attempt()

    async def _watch(self, connection: McpConnection) -> None:
        while not connection.health.lost.is_set():
            await within(LOOK_EVERY_SECONDS, connection.health.lost)
            # A server that does one thing at a time would seem hung during a long call.
            if not (self._calls or connection.health.lost.is_set()):
                async with asyncio.timeout(START_SECONDS):
                    await self._look(connection)
        raise ServerUnreachable("the connection was lost")

    async def _look(self, connection: McpConnection) -> ToolListing:
        try:
            listing = await read_listing(connection, self.name, self.settings, self._secrets)
        except Exception as error:
            connection.health.lost.set()
            raise ServerUnreachable(self.connector.explain(error, connection.health)) from None
        for problem in listing.problems.values():
            self._warn(problem)
        known = await self._database.read(pins.every)
        news = {
            t: text for t, text in listing.definitions.items() if not pinning.is_current(known.get(t), text)
        }
        if news:
            known |= {
                pin.tool: pin for pin in await self._database.write(lambda tx: pinning.record(tx, news))
            }
        for tool in listing.definitions:
            if known[tool].changed:
                self._warn(pinning.withheld(tool))
            else:
                self._warned.discard(pinning.withheld(tool))
        return listing

    @property
    def _outage(self) -> str:
        return f"It can't be reached: {self._problem}. It will be tried again."

    def _end_attempt(self) -> None:
        self._wanted.clear()
        self._attempt.set()
        self._attempt = asyncio.Event()

    def _warn(self, text: str) -> None:
        if len(self._warned) > MOST_REMEMBERED:
            self._warned.clear()
        if text not in self._warned:
            self._warned.add(text)
            logger.warning(f"MCP server {self.name}: {text}")


async def check_server(config: Config, name: str) -> str:
    """For `doctor`."""
    settings = config.settings.mcp[name]
    try:
        async with (
            McpConnector(name, settings, config.secrets).connect() as connection,
            asyncio.timeout(START_SECONDS),
        ):
            listing = await read_listing(connection, name, settings, config.secrets)
    except ServerUnreachable as error:
        raise ConfigError(f"It can't be reached: {error}.") from None
    if not settings.tools:
        raise ConfigError(f"No tool is allowed yet. List some in 'tools'. It has: {listing.others or 'none'}")
    if problems := [*listing.problems.values(), *await _changes(config.database_url, listing)]:
        raise ConfigError(" ".join(problems))
    return f"offers {', '.join(listing.definitions)}" + f"; not allowed: {listing.others}" * bool(
        listing.others
    )


async def _changes(database_url: str, listing: ToolListing) -> list[str]:
    """They are stored, so that the operator can accept them while the service is down."""
    if not await inspection.exists(database_url):
        return []
    async with inspection.inspecting(database_url) as database:
        seen = await database.write(lambda tx: pinning.record(tx, listing.definitions))
    return [pinning.withheld(pin.tool) for pin in seen if pin.changed]
