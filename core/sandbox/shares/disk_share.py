"""One thread's share of the disk, and whether it has passed it.

Free space is cheap to ask and a walk is not. So a thread is measured only once enough has been written to
the disk, by anyone, that it could be over.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from pydantic import BaseModel, ByteSize, ValidationError

from core.config.secrets import Secrets
from core.sandbox.layout import Layout, ensure_files
from core.sandbox.shares.disk import BLOCK, Disk, Space
from core.sandbox.shares.footprint import Footprint, measure
from core.text import headline

OF_FREE_ROOM = 3 / 4
OF_ALL_ROOM = 1 / 8
LONGEST_TRUST_SECONDS = 60
"""What one thread deletes can hide what another writes at the same moment."""
LONGEST_NAME = 70
SMALL_FILE = 64_000
PASSED = "This thread has passed its share of the server's disk."


class Neighbours(Protocol):
    def excess(self) -> int: ...

    async def held_beside(self, folders: Collection[Path]) -> int:
        """About how much all other threads' checkouts take."""


class ShareRecord(BaseModel):
    """What outlasts a run and a restart."""

    subagents: frozenset[str] = frozenset()
    is_over: bool = False
    excess: int = 0
    had_checkout: bool = True


@dataclass(frozen=True)
class Overrun:
    footprint: Footprint
    allowed: int
    """In bytes, or in files if it has `too_many_files`."""
    too_many_files: bool

    def describe(self, own: Path, secrets: Secrets) -> str:
        held = f"It held {in_units(self.footprint.size)}, and may hold {in_units(self.allowed)}."
        if self.too_many_files:
            held = f"It held {self.footprint.files:,} files, and may hold {self.allowed:,}."
        largest = ", ".join(
            f"{headline(secrets.redact(name), LONGEST_NAME)} ({in_units(size)})"
            for name, size in self.footprint.largest(own)
        )
        return f"{PASSED}\n{held}" + f" The largest: {largest}." * bool(largest)


def record_of(home: Path) -> ShareRecord:
    try:
        return ShareRecord.model_validate_json(Layout(home).share.read_bytes())
    except (OSError, ValidationError):
        return ShareRecord()


async def _nothing() -> int:
    return 0


class DiskShare:
    def __init__(self, home: Path, disk: Disk, fixed: int | None, neighbours: Neighbours) -> None:
        self.home, self._disk, self._fixed, self._neighbours = home, disk, fixed, neighbours
        self.record = record_of(home)
        self.overrun: Overrun | None = None
        """The latest, also once it is over."""
        self.times_passed = 0
        self.in_use: list[Path] = []
        self.usual_size: Callable[[], Awaitable[int]] = _nothing
        """Of one checkout of its project, with what setup installs."""
        self.seconds_to_measure = 0.0
        self._saved = self.record
        self._footprint: Footprint | None = None
        self._assured = 0
        self._brought = 0
        """What it held already when its work began. The share is of the room beside that."""
        self._within = 0
        """What it held when last within its share. It passes that by growing, never by what others write."""
        self._least: int | None = None
        """The least that it has held since it last grew."""
        self._has_grown_while_over = False
        self._is_stale = True
        disk.space()
        self._written, self._measured_at = disk.written, time.monotonic()

    @property
    def is_over(self) -> bool:
        return self.record.is_over

    @property
    def folders(self) -> set[Path]:
        roots = {self.home, *(self.home.with_name(each) for each in self.record.subagents), *self.in_use}
        return {root for root in roots if roots.isdisjoint(root.parents)}

    @property
    def ended_subagents(self) -> set[Path]:
        """Those that still have a checkout."""
        return {each for each in self.folders - {self.home, *self.in_use} if Layout(each).checkout.is_dir()}

    def add(self, folder: Path) -> None:
        self.in_use.append(folder)
        if folder != self.home and folder.parent == self.home.parent:
            self._note(subagents=self.record.subagents | {folder.name})

    def may_have_shrunk(self) -> None:
        self._is_stale = True

    def is_due(self) -> bool:
        space, footprint = self._disk.space(), self._footprint
        written = self._disk.written - self._written
        if self.is_over and (
            self._is_stale or self.record.had_checkout != Layout(self.home).checkout.is_dir()
        ):
            return True
        if not self.in_use:
            return False
        is_old = time.monotonic() - self._measured_at > LONGEST_TRUST_SECONDS
        if written <= (0 if is_old else self._disk.slack):
            return False
        size, files = space.used + space.used_files * BLOCK, space.used_files
        if footprint and not is_old:
            size, files = footprint.size + written, footprint.files + written // BLOCK
        may_be_over = size > self._allowed(space, size) or files > _allowed_files(space, files)
        return self.is_over or may_be_over or self._disk.is_low()

    def needs_measuring_for(self, file_size: int) -> bool:
        """On a small disk, what it holds decides how large its next file may be."""
        if self._allowed(self._disk.space(), 0) >= file_size:
            return False
        return not self._footprint or self._disk.written - self._written > self._disk.slack

    def largest_file(self, *, is_brief: bool) -> int:
        """The kernel enforces this one, so it holds however fast a command writes.

        A command that isn't brief may still be running after the thread has tidied up.
        """
        if is_brief and (self.is_over or self._disk.is_low()):
            return SMALL_FILE if self._has_grown_while_over else self._disk.slack
        held = self._footprint.size if self._footprint else 0
        return max(self._allowed(self._disk.space(), held), self._disk.slack)

    async def measure(self, pids: Callable[[], Collection[int]]) -> bool:
        """True if it has grown, or has only now passed its share."""
        folders, was_over, began = self.folders, self.is_over, time.monotonic()
        before, self._is_stale = self._disk.space(), False
        is_first, written_before, self._written = not self._footprint, self._written, self._disk.written
        footprint = self._footprint = await asyncio.to_thread(lambda: measure(folders, pids()))
        self._measured_at = time.monotonic()
        self.seconds_to_measure = self._measured_at - began
        # What it wrote during the walk is neither free nor counted, and must not be taken off its share.
        space = max(before, self._disk.space(), key=lambda each: each.free)
        if is_first and not was_over:
            self._brought = self._within = max(0, footprint.size - (self._disk.written - written_before))
        self._brought, self._within = min(self._brought, footprint.size), min(self._within, footprint.size)
        await self._assure(space, footprint.size)
        if footprint.size <= self._share(space, footprint.size):
            self._within = footprint.size
        allowed, files = self._allowed(space, footprint.size), _allowed_files(space, footprint.files)
        # With no room even without this thread, the fault is not its own.
        is_answerable = was_over or bool(self._fixed) or self._room(space, footprint.size) > 0
        too_large = footprint.size > allowed and is_answerable
        if is_over := too_large or footprint.files > files:
            self.overrun = Overrun(footprint, allowed if too_large else int(files), not too_large)
        has_grown = self._least is not None and footprint.size > self._least + self._disk.slack
        is_news = has_grown or (is_over and not was_over)
        self.times_passed += is_news and is_over
        self._least = footprint.size if is_news else min(footprint.size, self._least or footprint.size)
        self._has_grown_while_over = is_over and was_over and (has_grown or self._has_grown_while_over)
        excess = footprint.size - allowed if too_large else 0
        self._note(
            is_over=is_over, excess=excess, had_checkout=Layout(self.home).checkout.is_dir() or not is_over
        )
        return is_news

    def start_afresh(self) -> None:
        """What its stopped commands wrote in their last moments is no new growth."""
        self._least, self._is_stale = None, True

    def save(self) -> None:
        """On a full disk it is tried again later. On another node there may be no folder to keep it in."""
        if self.record != self._saved:
            with suppress(OSError):
                ensure_files(self.home, {Layout(self.home).share.name: self.record.model_dump_json()})
                self._saved = self.record

    def _note(self, **changes: object) -> None:
        self.record = self.record.model_copy(update=changes)
        self.save()

    def _room(self, space: Space, held: int) -> int:
        """What would be free above the floor without this thread."""
        return space.free + self._neighbours.excess() - self.record.excess + held - self._disk.floor

    def _share(self, space: Space, held: int) -> int:
        return max(
            self._brought + int(OF_FREE_ROOM * (self._room(space, held) - self._brought)), self._assured
        )

    def _allowed(self, space: Space, held: int) -> int:
        return self._fixed or max(self._share(space, held), self._within + self._disk.slack)

    async def _assure(self, space: Space, held: int) -> None:
        """Finished threads' checkouts fill any disk in time, and they make way for ordinary work."""
        usual = await self.usual_size() * len({self.home, *self.in_use, *self.ended_subagents})
        room = self._room(space, held)
        if not self._fixed and usual + OF_ALL_ROOM * (room + space.used) > OF_FREE_ROOM * room:
            room += await self._neighbours.held_beside(self.folders)
            self._assured = int(max(usual, min(usual + OF_ALL_ROOM * room, OF_FREE_ROOM * room)))
        else:
            self._assured = 0


def _allowed_files(space: Space, held: int) -> float:
    return float("inf") if space.free_files is None else OF_FREE_ROOM * (space.free_files + held)


def in_units(size: int) -> str:
    return ByteSize(size).human_readable(decimal=True, separator=" ")
