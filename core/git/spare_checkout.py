"""One checkout of a large project, made ahead and never shown to an agent, for the next one to start from.

Where the file system can share blocks between files, a template is kept too. Each later checkout is a
clone of it, and so takes disk only for what differs.
"""

import asyncio
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

import structlog

from core.errors import WorkspaceError
from core.git.mirror import Base
from core.sandbox.layout import Layout, remove_tree
from core.sandbox.processes import Bounds, Program, in_thread, run

FEWEST_FILES = 1000
CLONE = ("cp", "-a", "--reflink=always")
CLONE_SECONDS = 1800

logger = structlog.get_logger()


class NoRoom(Exception):
    """A spare would take room that threads need."""


class SpareCheckout:
    def __init__(self, folder: Path) -> None:
        self._site, self._templates = Layout(folder), folder.with_name(f"{folder.name}+template")
        self._wanted: Base | None = None
        self._making: asyncio.Task[None] | None = None
        # Only in memory: after a power cut their files may not be what they seem.
        self._ready: Path | None = None
        self._template: Path | None = None
        self._template_turn = asyncio.Lock()

    @property
    def saves_room(self) -> bool:
        return bool(self._ready or self._template)

    def take(self, base: Base, empty_folder: Path) -> str | None:
        """Moves it there if it is ready, and returns the commit whose files it has."""
        ready, self._ready, self._wanted = self._ready, None, base
        # Two threads may have come this far, and only one rename succeeds.
        with suppress(FileNotFoundError):
            if ready:
                ready.rename(empty_folder)
                return ready.name
        return None

    async def clone_into(self, empty_folder: Path) -> str | None:
        """Returns the commit whose files it then has. Its index needs a refresh."""
        async with self._template_turn:
            if not (template := self._template):
                return None
            if await _clone(f"{template}/.", empty_folder):
                return template.name
            self._template = None
        await in_thread(remove_tree, empty_folder)
        await asyncio.to_thread(empty_folder.mkdir)
        return None

    def restock(self, check_out: Callable[[Layout, Base], Awaitable[None]]) -> None:
        if self._wanted and not self._ready and (not self._making or self._making.done()):
            self._making, self._wanted = asyncio.create_task(self._make(check_out, self._wanted)), None

    async def close(self) -> None:
        if self._making:
            self._making.cancel()
            await asyncio.wait([self._making])

    async def discard(self) -> None:
        """To make room. The template stays, since it shares its blocks."""
        if self._making is not asyncio.current_task():
            await self.close()
            self._ready = None
            await in_thread(remove_tree, self._site.root)

    async def _make(self, check_out: Callable[[Layout, Base], Awaitable[None]], base: Base) -> None:
        try:
            await in_thread(remove_tree, self._site.root)
            await check_out(self._site, base)
            # They would keep in the mirror, and show to the next thread, what the origin drops meanwhile.
            for name in ("refs/heads", "packed-refs"):
                await in_thread(remove_tree, self._site.checkout / ".git" / name)
            await self._keep_as_template(self._site.checkout, base.commit)
            self._ready = await in_thread(self._site.checkout.rename, self._site.root / base.commit)
        except NoRoom:
            return
        except (WorkspaceError, OSError) as error:
            logger.warning("No checkout could be made ahead", cause=str(error))

    async def _keep_as_template(self, checkout: Path, commit: str) -> None:
        async with self._template_turn:
            if self._template and self._template.name == commit:
                return
            self._template = None
            await in_thread(remove_tree, self._templates)
            await asyncio.to_thread(self._templates.mkdir)
            # One file first: where it can't share blocks, cp would still try every other.
            can_share = await _clone(str(checkout / ".git/index"), self._templates / "trial")
            if can_share and await _clone(str(checkout), self._templates / commit):
                self._template = self._templates / commit


async def _clone(source: str, target: Path) -> bool:
    program = Program([*CLONE, source, str(target)], {"PATH": os.defpath})
    return (await run(program, Bounds(CLONE_SECONDS))).ok
