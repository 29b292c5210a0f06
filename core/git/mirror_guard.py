"""What lets a mirror be pruned beside fetches, runs and backups, in this process or another."""

import asyncio
import fcntl
import os
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from core.sandbox.layout import ensure_files

RETRY_SECONDS = 0.05
_LOOSE_ENDS = "loose-ends"


class MirrorTurn(StrEnum):
    """Each is a file in the mirror's top folder, which no sandbox sees."""

    FETCH = "turn-to-fetch"
    DELETE = "turn-to-delete"
    """Whoever must not see objects go shares it."""
    PRUNE = "turn-to-prune"


@dataclass(frozen=True)
class MirrorGuard:
    path: Path

    @contextmanager
    def take(self, turn: MirrorTurn, *, shared: bool = False, wait: bool = False) -> Iterator[None]:
        """Raises BlockingIOError if another has it. A mirror that isn't there needs no guarding."""
        with ExitStack() as held:
            try:
                descriptor = os.open(self.path / turn, os.O_RDWR | os.O_CREAT, 0o600)
            except OSError:
                if turn is MirrorTurn.PRUNE:
                    raise
            else:
                held.callback(os.close, descriptor)
                fcntl.flock(
                    descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB * (not wait)
                )
                # A child that is being started has the descriptor too, until it execs.
                held.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)
            yield

    @asynccontextmanager
    async def wait_for(self, turn: MirrorTurn, *, shared: bool = False) -> AsyncIterator[None]:
        with ExitStack() as held:
            while True:
                with suppress(BlockingIOError):
                    held.enter_context(self.take(turn, shared=shared))
                    break
                await asyncio.sleep(RETRY_SECONDS)
            yield

    def loose_ends(self) -> set[str] | None:
        """With the refs, these reach all that the mirror holds. None if that isn't known."""
        try:
            return set((self.path / _LOOSE_ENDS).read_text().split())
        except FileNotFoundError:
            return None

    def set_loose_ends(self, ids: Iterable[str] | None) -> None:
        """In the turn to fetch."""
        if ids is None:
            (self.path / _LOOSE_ENDS).unlink(missing_ok=True)
        else:
            ensure_files(self.path, {_LOOSE_ENDS: "".join(f"{each}\n" for each in sorted(ids))})

    def add_loose_ends(self, ids: Iterable[str]) -> None:
        if (known := self.loose_ends()) is not None:
            self.set_loose_ends(known.union(ids))
