"""What the host remembers about a checkout's environment. No sandbox can see or change it."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError


class Facts(BaseModel, frozen=True):
    environment: str | None = None
    """The prepared environment that it has a copy of."""
    planned: str | None = None
    """The plan's key and the base commit for which that was chosen."""
    own_tree: str | None = None
    """The thread's own files, if it was installed from them."""
    image: str | None = None
    """The digest of the image in which it was installed."""
    is_layered: bool = False
    is_built: bool = False
    building_from: str | None = None
    """The snapshot from before a first build, until what that wrote has been tidied up."""
    programs: tuple[str, ...] = ()
    """Folders for PATH."""
    installed: tuple[str, ...] = ()
    """What it made, as paths from the session's folder. The next one replaces these."""
    installed_at: float = 0
    """What has changed among those since then is the agent's."""
    failed_in: str | None = None
    """The run in which it last failed. The next run tries again."""
    failure: tuple[str, str, str] | None = None
    """The plan's key, and how it failed, in brief and in detail."""
    failed_offline: str | None = None
    """The key of a plan that couldn't be installed without the network."""
    products: tuple[str, ...] = ()
    """Exclude patterns for what setup made, which is no part of the change."""
    approved: tuple[str, ...] = ()
    """The keys of the plans whose install was allowed."""
    gaps: tuple[str, ...] = ()
    """What the checkout lacks, until that has been said."""
    told: tuple[str, ...] = ()
    """The plan's remarks that the thread has had."""


class CheckoutState:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._turn = asyncio.Lock()

    def read(self) -> Facts:
        try:
            return Facts.model_validate_json(self._path.read_bytes())
        except (FileNotFoundError, ValidationError):
            return Facts()

    async def facts(self) -> Facts:
        return await asyncio.to_thread(self.read)

    async def note(self, **changes: Any) -> None:
        async with self._turn:
            await asyncio.to_thread(self._write, changes)

    async def start_checkout(self, gaps: Sequence[str]) -> None:
        """Forgets all about the one before."""
        await self.note(**Facts(gaps=tuple(gaps)).model_dump(exclude={"approved"}))

    def _write(self, changes: dict[str, Any]) -> None:
        before = self.read()
        if (after := before.model_copy(update=changes)) != before:
            draft = self._path.with_suffix(".new")
            draft.write_bytes(after.model_dump_json().encode())
            draft.replace(self._path)
