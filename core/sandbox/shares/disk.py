"""The data folder's disk: what is free, and the floor that is kept so."""

import asyncio
import os
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from core.sandbox.processes import in_thread

BLOCK = 4096
LARGEST_RESERVE = 64_000_000
LEAST_SLACK, MOST_SLACK = 1_000_000, 8_000_000

FreeUp = Callable[[Callable[[], bool]], Awaitable[None]]
"""Removes what can be made again, for as long as its argument says that room is short."""


@dataclass(frozen=True)
class Space:
    free: int
    used: int
    free_files: int | None
    """None where the file system has no fixed number of them."""
    used_files: int


class Accounts(Protocol):
    def excess(self) -> int:
        """How much threads hold beyond their shares."""

    async def settle(self) -> None:
        """Brings that up to date, and stops whoever has passed a share."""


def space_at(folder: Path) -> Space:
    try:
        found = os.statvfs(folder)
    except FileNotFoundError:
        return space_at(folder.parent)
    return Space(
        free=found.f_bavail * found.f_frsize,
        used=(found.f_blocks - found.f_bfree) * found.f_frsize,
        free_files=found.f_favail if found.f_files else None,
        used_files=found.f_files - found.f_ffree,
    )


class Disk:
    def __init__(self, folder: Path, floor: int, accounts: Accounts) -> None:
        self._folder, self.floor, self._accounts = folder, floor, accounts
        self.slack = min(max(floor // 32, LEAST_SLACK), MOST_SLACK)
        """Too little to be worth measuring, or stopping anything for."""
        self.written = 0
        """All falls of the free space so far, added up. No thread can have grown by much more."""
        self.free_up: FreeUp | None = None
        self._last: Space | None = None
        self._turn = asyncio.Lock()
        self._has_tried_in_vain = False
        self._reserve, self._reserved = ExitStack(), 0

    def space(self) -> Space:
        """The reserve counts as free."""
        found = space_at(self._folder)
        now = Space(
            found.free + self._reserved, found.used - self._reserved, found.free_files, found.used_files
        )
        if last := self._last:
            self.written += max(0, last.free - now.free, (now.used_files - last.used_files) * BLOCK)
        self._last = now
        return now

    def has_room(self, size: int) -> bool:
        """What a thread holds beyond its share is its own to give back, so nobody else goes short for it."""
        left = self.space().free - size
        return left >= self.floor or (left >= self.slack and left + self._accounts.excess() >= self.floor)

    def is_under_floor(self) -> bool:
        """Whoever's fault it is."""
        return self.space().free < self.floor

    def is_running_out(self) -> bool:
        return self.space().free - self._reserved < min(self.floor // 8, MOST_SLACK)

    def takes_writes(self) -> bool:
        """False once not even a message could be stored."""
        found = space_at(self._folder)
        return found.free >= LEAST_SLACK and found.free_files != 0

    def is_low(self) -> bool:
        return not self.has_room(0)

    async def is_still_low(self) -> bool:
        """Low, and not because a thread has just passed its share."""
        if not self.is_low():
            return False
        await self._accounts.settle()
        return self.is_low()

    def is_full(self) -> bool:
        """Low, and making room can't be expected to help."""
        if not self.is_low():
            return False
        return self._has_tried_in_vain or not (self.free_up and any(self._folder.glob("sessions/*/checkout")))

    async def make_room(self, size: int) -> None:
        """As far as it can."""
        if not self.has_room(size):
            await self._accounts.settle()
        if self.free_up and not self.has_room(size):
            async with self._turn:
                await self.free_up(lambda: not self.has_room(size))
        self._has_tried_in_vain = self.is_low()

    async def take_reserve(self) -> None:
        """A command can fill a disk between two looks at it. Given back, this lets the others go on.

        The file has no name, so no crash leaves it behind.
        """
        size = min(self.floor // 2, LARGEST_RESERVE)
        if self._reserved or not hasattr(os, "posix_fallocate") or self.is_under_floor():
            return
        try:
            file = self._reserve.enter_context(tempfile.TemporaryFile(dir=self._folder))  # noqa: SIM115
            self._reserved = size
            # Its own descriptor, because the reserve may be released meanwhile.
            with os.fdopen(os.dup(file.fileno()), "wb") as own:
                await in_thread(os.posix_fallocate, own.fileno(), 0, size)
        except OSError:
            self.release_reserve()

    def release_reserve(self) -> None:
        self._reserve.close()
        self._reserved = 0
