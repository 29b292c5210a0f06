"""The data folder's disk, of which a floor is kept free."""

import asyncio
import shutil
from collections.abc import Awaitable, Callable
from pathlib import Path

FreeUp = Callable[[Callable[[], bool]], Awaitable[None]]
"""Removes what can be made again, for as long as its argument says that room is short."""


class Disk:
    def __init__(self, folder: Path, floor: int) -> None:
        self._folder, self._floor = folder, floor
        self._turn = asyncio.Lock()
        self._has_tried_in_vain = False
        self.free_up: FreeUp | None = None

    def has_room(self, size: int) -> bool:
        existing = next(path for path in (self._folder, *self._folder.parents) if path.exists())
        return shutil.disk_usage(existing).free - size >= self._floor

    def is_low(self) -> bool:
        return not self.has_room(0)

    def is_full(self) -> bool:
        """Low, and making room can't be expected to help."""
        if not self.is_low():
            return False
        return self._has_tried_in_vain or not (self.free_up and any(self._folder.glob("sessions/*/checkout")))

    async def make_room(self, size: int) -> None:
        """As far as it can."""
        if self.free_up and not self.has_room(size):
            async with self._turn:
                await self.free_up(lambda: not self.has_room(size))
        self._has_tried_in_vain = self.is_low()
