"""Who has a session's folders: a run or the cleanup, never both, in this process or another."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from secrets import token_hex

from filelock import FileLock, Timeout

from core.sandbox.layout import Layout, make_private, remove_tree

RETRY_SECONDS = 0.05


class Occupied(Exception):
    """A run or another cleanup has the session's folders."""


@dataclass(frozen=True)
class SessionLock:
    data_dir: Path

    def folders(self, session_id: str) -> Layout:
        return Layout(self.data_dir / "sessions" / session_id)

    def with_checkouts(self) -> Iterator[str]:
        return (checkout.parent.name for checkout in self.data_dir.glob("sessions/*/checkout"))

    def untouched_since(self, moment: float) -> Iterator[str]:
        """The sessions that have a folder here in which nothing was made or attached since then."""
        for root in self.data_dir.glob("sessions/*"):
            with suppress(FileNotFoundError):
                if all(each.stat().st_mtime < moment for each in (root, *root.glob("inputs"))):
                    yield root.name

    @asynccontextmanager
    async def hold(self, session_id: str, *, wait: bool) -> AsyncIterator[None]:
        make_private(self.data_dir / "sessions")
        lock = FileLock(self.folders(session_id).root / "tenant.lock", blocking=False)
        while not _acquired(lock):
            if not wait:
                raise Occupied
            await asyncio.sleep(RETRY_SECONDS)
        try:
            yield
        finally:
            lock.release()

    def discard(self, *paths: Path) -> None:
        """One rename each, so that a kill never leaves half a folder where a whole one is expected."""
        make_private(self.data_dir / "trash")
        for path in paths:
            if path.exists():
                path.rename(self.data_dir / "trash" / token_hex(8))

    async def empty_trash(self) -> None:
        for discarded in await asyncio.to_thread(list, self.data_dir.glob("trash/*")):
            await asyncio.to_thread(remove_tree, discarded)


def _acquired(lock: FileLock) -> bool:
    try:
        lock.acquire()
    except Timeout:
        return False
    return True
