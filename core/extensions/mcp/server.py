"""Keeps one server connected, in the background, and its pins up to date."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import structlog

from core.config.extensions import tool_name
from core.config.loading import Config
from core.extensions.mcp import pinning
from core.extensions.mcp.link import START_SECONDS, Dialler, Link
from core.extensions.mcp.listing import Listing, read_listing
from core.extensions.mcp.wire import Unreachable
from core.sandbox.processes import within
from storage.database import Database
from storage.projects import pins

FIRST_PAUSE_SECONDS = 1
LONGEST_PAUSE_SECONDS = 60
LOOK_EVERY_SECONDS = 60
FIRST_SIGHT_SECONDS = 5
MOST_REMEMBERED = 500

logger = structlog.get_logger()


class Server:
    def __init__(self, name: str, config: Config, database: Database) -> None:
        self.name, self.settings = name, config.settings.mcp[name]
        self.dialler = Dialler(name, self.settings, config.secrets)
        self.tool_names = list(dict.fromkeys(tool_name(name, tool) for tool in self.settings.tools))
        self._secrets, self._database = config.secrets, database
        self._link: Link | None = None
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

    async def checked(self) -> tuple[Link, Listing]:
        """A connection that has just answered, and its answer. One found dead is replaced once."""
        with suppress(Unreachable):
            if self._link and not self._link.health.lost.is_set():
                return self._link, await self._look(self._link)
        self._wanted.set()
        await self._attempt.wait()
        if not (link := self._link):
            raise Unreachable(self._problem)
        return link, await self._look(link)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self._calls += 1
        try:
            yield
        finally:
            self._calls -= 1

    async def _connect_and_watch(self) -> None:
        try:
            async with self.dialler.connect() as link:
                async with asyncio.timeout(START_SECONDS):
                    await self._look(link)
                logger.info(f"MCP server {self.name} is connected")
                self._link = link
                self._warned.discard(self._outage)
                self._end_attempt()
                await self._watch(link)
        except Unreachable as error:
            self._problem = str(error)
            self._warn(self._outage)
        had_connected, self._link = self._link, None
        if not had_connected:
            self._end_attempt()

    async def _watch(self, link: Link) -> None:
        while not link.health.lost.is_set():
            await within(LOOK_EVERY_SECONDS, link.health.lost)
            # A server that does one thing at a time would seem hung during a long call.
            if not (self._calls or link.health.lost.is_set()):
                async with asyncio.timeout(START_SECONDS):
                    await self._look(link)
        raise Unreachable("the connection was lost")

    async def _look(self, link: Link) -> Listing:
        try:
            listing = await read_listing(link, self.name, self.settings, self._secrets)
        except Exception as error:
            link.health.lost.set()
            raise Unreachable(self.dialler.explain(error, link.health)) from None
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
