"""What a store of bytes offers. Keys are the service's own, never a user's.

Transfers use anyio's threads: asyncio has only a few, and every session's file tools wait for those.
"""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import IO, Protocol

from anyio import to_thread

from storage.errors import StorageError

CHUNK = 1 << 20


class MissingBlob(StorageError):
    def __init__(self) -> None:
        super().__init__("The file is no longer in the store.")


@dataclass(frozen=True)
class Reading:
    size: int
    read: Callable[[int], bytes]

    async def chunks(self) -> AsyncIterator[bytes]:
        left = self.size
        while left:
            if not (chunk := await to_thread.run_sync(self.read, min(left, CHUNK))):
                raise StorageError("The stored file is shorter than it was.")
            left -= len(chunk)
            yield chunk


class Blobs(Protocol):
    @property
    def place(self) -> str:
        """Where the bytes are, in words for the operator."""

    async def put(self, key: str, source: IO[bytes]) -> None:
        """Stores the rest of `source`. After a failure, `delete` removes whatever is left."""

    def open(self, key: str, span: range | None = None) -> AbstractAsyncContextManager[Reading]:
        """All of it, or a span that isn't empty."""

    async def delete(self, key: str) -> None:
        """Unfinished uploads of the key go too. It is no error if there is nothing."""
