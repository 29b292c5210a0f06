"""What one command may use, and the floor that is kept free on the data folder's disk.

The kernel limits each process, and a watch limits them all together.
"""

import asyncio
import os
import resource
import shutil
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from core.config.environment import CommandLimits

# bubblewrap itself, and the first process of its namespace.
OWN_PROCESSES = 2


FreeUp = Callable[[Callable[[], bool]], Awaitable[None]]
"""Removes what can be made again, for as long as its argument says that room is short."""


@dataclass(frozen=True)
class ResourceUsage:
    processes: int
    memory: int


def limiter(limits: CommandLimits, *, confined: bool) -> list[str]:
    """The words to put before a command. macOS has no prlimit."""
    if not (prlimit := shutil.which("prlimit", path=os.defpath)):
        return []
    wanted = {
        "data": (resource.RLIMIT_DATA, int(limits.memory)),
        "fsize": (resource.RLIMIT_FSIZE, int(limits.file_size)),
        "core": (resource.RLIMIT_CORE, 0),
    }
    # Outside a user namespace it would count all the processes of the service's user.
    if confined:
        wanted["nproc"] = (resource.RLIMIT_NPROC, limits.processes + OWN_PROCESSES)
    return [prlimit, *(f"--{name}={_within_own(*limit)}" for name, limit in wanted.items()), "--"]


def usage_below(root: int) -> ResourceUsage:
    """Nothing, where there is no /proc."""
    found, pages = [root], 0
    for pid in found:
        with suppress(OSError, ValueError):
            _, resident, shared, *_ = map(int, Path(f"/proc/{pid}/statm").read_bytes().split())
            pages += resident - shared
            for task in Path(f"/proc/{pid}/task").iterdir():
                found += map(int, (task / "children").read_bytes().split())
    return ResourceUsage(len(found) - OWN_PROCESSES, pages * resource.getpagesize())


def _within_own(kind: int, wanted: int) -> int:
    _, ceiling = resource.getrlimit(kind)
    return wanted if ceiling == resource.RLIM_INFINITY else min(wanted, ceiling)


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
