"""Holds each thread to its share of the machine, so that one run can't hurt the others.

Every program that a `Launcher` starts runs under `Share.watching`. A thread's sub-agents, checks, services
and installs have one share between them.
"""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import structlog

from core.config.settings import Limits
from core.sandbox.layout import Layout
from core.sandbox.limits import usage_below
from core.sandbox.processes import POLL_SECONDS, Process, Stop
from core.sandbox.shares.disk import Disk
from core.sandbox.shares.disk_share import DiskShare, in_units, record_of
from core.sandbox.shares.footprint import measure
from core.sandbox.shares.processor import yield_to_others

OF_ALL_MEMORY = 3 / 4
SURVEY_SECONDS = 0.5
EXIT_SECONDS = 2
DISK_PASSED = "the thread passed its share of the server's disk"

logger = structlog.get_logger()


@dataclass(frozen=True)
class _Watched:
    is_chore: bool
    """Our own git. It has bounds of its own on a low disk, because room is made by saving checkouts."""
    began_with_room: bool


class Share:
    def __init__(self, shares: "Shares", disk: DiskShare, *, is_a_threads: bool) -> None:
        self._shares, self.disk, self.is_a_threads = shares, disk, is_a_threads
        self._running: dict[Process, _Watched] = {}
        self._measuring: asyncio.Task[None] | None = None
        self._balanced_at = 0.0

    async def largest_file(self, wanted: int, *, is_brief: bool) -> int:
        """For a command that is about to start."""
        if not self.is_a_threads:
            return wanted
        await self._shares.disk.take_reserve()
        await self.check_disk(anyway=self.disk.needs_measuring_for(wanted))
        return min(wanted, self.disk.largest_file(is_brief=is_brief))

    @asynccontextmanager
    async def watching(self, process: Process, *, is_chore: bool = False) -> AsyncIterator[None]:
        disk = self._shares.disk
        self._running[process] = _Watched(is_chore, not disk.is_running_out())
        process.after_census = self._balance
        watch = asyncio.create_task(self._watch_disk())
        try:
            yield
        finally:
            watch.cancel()
            del self._running[process]
            if process.stop is Stop.SHARE:
                self.disk.start_afresh()
            elif not is_chore:
                self.disk.may_have_shrunk()
        # It may have written any amount since the last look.
        await self.check_disk()
        if disk.is_under_floor():
            await self._shares.settle()

    async def check_disk(self, *, anyway: bool = False) -> None:
        """Stops the thread's commands if they have taken too much."""
        if self._measuring:
            await asyncio.wait([self._measuring])
        if self.is_a_threads and not self._measuring and (anyway or self.disk.is_due()):
            self._measuring = asyncio.create_task(self._measure())
        if self._measuring:
            await asyncio.shield(self._measuring)

    async def put_away_ended_subagents(self) -> None:
        """Their files count, and the thread's own agent can't reach them."""
        if self._shares.put_away_idle and self.disk.ended_subagents:
            await self._shares.put_away_idle()
            await self.check_disk(anyway=True)

    async def wait_for_stopped(self) -> bool:
        """False if none of its programs is being stopped for the disk."""
        stopped = [each for each in self._running if each.stop in (Stop.SHARE, Stop.DISK)]
        await asyncio.gather(*(each.wait_for_exit(EXIT_SECONDS) for each in stopped))
        return bool(stopped)

    def stop_commands(self, *, only_if_they_had_room: bool = False) -> None:
        for process, watched in self._running.items():
            if (
                process.is_running
                and not watched.is_chore
                and watched.began_with_room >= only_if_they_had_room
            ):
                process.halt(Stop.DISK)

    async def _watch_disk(self) -> None:
        while True:
            await asyncio.sleep(max(POLL_SECONDS, self.disk.seconds_to_measure))
            await self.check_disk()
            if self._shares.disk.is_running_out():
                await self._shares.settle()

    async def _measure(self) -> None:
        roots, disk = [each.pid for each in self._running if each.is_running], self._shares.disk

        def pids() -> list[int]:
            return [pid for root in roots for pid in usage_below(root).pids]

        try:
            has_grown = await self.disk.measure(pids)
            # It may have written more since the walk, and on a low disk others would pay for that.
            if not self.disk.is_over and disk.is_low() and self.disk.is_due():
                has_grown |= await self.disk.measure(pids)
        finally:
            self._measuring = None
        if has_grown and self.disk.is_over:
            logger.warning("A thread has passed its share of the disk", thread=self.disk.home.name)
            for process in self._running:
                if process.is_running:
                    process.halt(Stop.SHARE, DISK_PASSED)
        elif has_grown and disk.is_low():
            self._shares.make_room_meanwhile()
            if disk.is_full() or disk.is_running_out():
                self.stop_commands()

    async def _balance(self) -> None:
        """After any command's census. The one that takes most is stopped."""
        usages = {each: each.usage for each in self._running if each.usage and not each.stop}
        memory, tasks = self._shares.memory, self._shares.limits.thread_processes
        if sum(each.memory for each in usages.values()) > memory:
            why = f"the thread's commands together used more than {in_units(memory)} (limits.thread_memory)"
            max(usages, key=lambda each: usages[each].memory).halt(Stop.CROWD, why)
        elif sum(len(each.tasks) for each in usages.values()) > tasks:
            why = f"the thread's commands together had more than {tasks} processes (limits.thread_processes)"
            max(usages, key=lambda each: len(usages[each].tasks)).halt(Stop.CROWD, why)
        elif time.monotonic() - self._balanced_at >= POLL_SECONDS:
            self._balanced_at = time.monotonic()
            await asyncio.to_thread(yield_to_others, list(usages.values()))


class Shares:
    def __init__(self, data_dir: Path, limits: Limits) -> None:
        self.limits, self._sessions = limits, data_dir / "sessions"
        self.disk = Disk(data_dir, limits.min_free_disk, self)
        self.put_away_idle: Callable[[], Awaitable[None]] | None = None
        self._shares: dict[Path, Share] = {}
        """Of the threads that are at work, or over their share."""
        self._has_recalled = False
        self._sizes: dict[Path, int] = {}
        self._making_room: asyncio.Task[None] | None = None

    @property
    def memory(self) -> int:
        return self.limits.thread_memory or self._usual_memory

    @cached_property
    def _usual_memory(self) -> int:
        return int(OF_ALL_MEMORY * _all_memory())

    @contextmanager
    def join(self, folder: Path, part_of: Path | None = None) -> Iterator[Share]:
        """`folder` counts for the thread that the folder `part_of` belongs to, or else for itself."""
        home = part_of or folder
        found = (each for each in self._shares.values() if home in each.disk.in_use)
        share = next(found, None) or self._share_of(home)
        share.disk.add(folder)
        try:
            yield share
        finally:
            share.disk.in_use.remove(folder)
            share.disk.may_have_shrunk()
            self._sizes.pop(folder, None)
            self._forget_idle()

    def is_over(self, session_id: str) -> bool:
        return record_of(self._sessions / session_id).is_over

    def excess(self) -> int:
        # Transactions ask too, from other threads.
        return sum(each.disk.record.excess for each in list(self._shares.values()))

    async def settle(self) -> None:
        self._recall()
        shares = list(self._shares.values())
        await asyncio.gather(*(each.check_disk() for each in shares))
        is_explained = any([await each.wait_for_stopped() or each.disk.is_over for each in shares])
        if self.disk.is_running_out() and not is_explained:
            # Something is writing where no walk finds it, and it may be any of them.
            for each in shares:
                each.stop_commands(only_if_they_had_room=True)
            await asyncio.gather(*(each.wait_for_stopped() for each in shares))
        if self.disk.is_running_out() or (is_explained and self.disk.is_under_floor()):
            self.disk.release_reserve()
        for each in shares:
            each.disk.save()
        self._forget_idle()

    async def held_beside(self, folders: Collection[Path]) -> int:
        """Each is measured once between its runs. Those not reached in time count as the others' average."""

        def add_up() -> int:
            roots = {each.parent for each in self._sessions.glob("*/checkout")} - {*folders}
            sizes = {root: size for root, size in self._sizes.copy().items() if root in roots}
            deadline = time.monotonic() + SURVEY_SECONDS
            for root in roots - sizes.keys():
                if time.monotonic() < deadline:
                    sizes[root] = measure([root]).size
            self._sizes = sizes
            return sum(sizes.values()) * len(roots) // max(1, len(sizes))

        return await asyncio.to_thread(add_up)

    def make_room_meanwhile(self) -> None:
        if not self._making_room or self._making_room.done():
            self._making_room = asyncio.create_task(self.disk.make_room(0))

    async def close(self) -> None:
        if self._making_room:
            self._making_room.cancel()
            await asyncio.gather(self._making_room, return_exceptions=True)

    def _share_of(self, home: Path) -> Share:
        if home not in self._shares:
            disk = DiskShare(home, self.disk, self.limits.thread_disk, self)
            self._shares[home] = Share(self, disk, is_a_threads=home.parent == self._sessions)
        return self._shares[home]

    def _recall(self) -> None:
        """The threads that were over their share when the service last ended."""
        if not self._has_recalled:
            self._has_recalled = True
            for record in self._sessions.glob(f"*/{Layout(self._sessions).share.name}"):
                self._share_of(record.parent)

    def _forget_idle(self) -> None:
        self._shares = {home: it for home, it in self._shares.items() if it.disk.in_use or it.disk.is_over}
        if not any(each.disk.in_use for each in self._shares.values()):
            self.disk.release_reserve()


def _all_memory() -> int:
    """The machine's, or the limit of the service's container or unit."""
    found = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    top, files = Path("/sys/fs/cgroup"), [Path("/sys/fs/cgroup/memory/memory.limit_in_bytes")]
    with suppress(OSError):
        own = Path(Path("/proc/self/cgroup").read_text().rpartition("0::/")[2].strip())
        files += [top / each / "memory.max" for each in (own, *own.parents)]
    for file in files:
        with suppress(OSError, ValueError):
            found.append(int(file.read_text()))
    return min(found)
