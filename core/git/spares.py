"""One checkout of a large project, made ahead and never shown to an agent, for the next one to start from."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

import structlog

from core.errors import WorkspaceError
from core.git.mirror import Base
from core.sandbox.layout import Layout, remove_tree

FEWEST_FILES = 1000

logger = structlog.get_logger()


class Spare:
    def __init__(self, folder: Path) -> None:
        self._site = Layout(folder)
        self._wanted: Base | None = None
        self._making: asyncio.Task[None] | None = None
        # Only in memory: after a power cut its files may not be what they seem.
        self._ready: Path | None = None

    def take(self, base: Base, empty_folder: Path) -> str | None:
        """Moves it there if it is ready, and returns the commit whose files it has."""
        ready, self._ready, self._wanted = self._ready, None, base
        # Two threads may have come this far, and only one rename succeeds.
        with suppress(FileNotFoundError):
            if ready:
                ready.rename(empty_folder)
                return ready.name
        return None

    def restock(self, check_out: Callable[[Layout, Base], Awaitable[None]]) -> None:
        if self._wanted and not self._ready and (not self._making or self._making.done()):
            self._making, self._wanted = asyncio.create_task(self._make(check_out, self._wanted)), None

    async def close(self) -> None:
        if self._making:
            self._making.cancel()
            await asyncio.wait([self._making])

    async def _make(self, check_out: Callable[[Layout, Base], Awaitable[None]], base: Base) -> None:
        try:
            await asyncio.to_thread(remove_tree, self._site.root)
            await check_out(self._site, base)
            self._ready = await asyncio.to_thread(self._site.checkout.rename, self._site.root / base.commit)
        except (WorkspaceError, OSError) as error:
            logger.warning("No checkout could be made ahead", cause=str(error))
