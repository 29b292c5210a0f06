"""Stored bytes in a local folder."""

import os
import shutil
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from anyio import to_thread

from storage.errors import StorageError
from storage.files.blobs import CHUNK, MissingBlob, Reading


@dataclass(frozen=True)
class FolderBlobs:
    folder: Path

    @property
    def place(self) -> str:
        return str(self.folder)

    async def put(self, key: str, source: IO[bytes]) -> None:
        with _explained():
            await to_thread.run_sync(self._write_durably, key, source)

    @asynccontextmanager
    async def open(self, key: str, span: range | None = None) -> AsyncIterator[Reading]:
        with _explained():
            file = await to_thread.run_sync(lambda: (self.folder / key).open("rb"))
        with file:
            span = span or range(os.fstat(file.fileno()).st_size)
            file.seek(span.start)
            yield Reading(len(span), file.read)

    async def delete(self, key: str) -> None:
        with _explained():
            # In this order, an upload that is just finishing can't slip between the two.
            for path in (self._partial(key), self.folder / key):
                await to_thread.run_sync(path.unlink, True)

    def _partial(self, key: str) -> Path:
        return self.folder / f"{key}.partial"

    def _write_durably(self, key: str, source: IO[bytes]) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._partial(key).open("wb") as file:
            shutil.copyfileobj(source, file, CHUNK)
            file.flush()
            os.fsync(file.fileno())
        self._partial(key).replace(self.folder / key)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise MissingBlob from None
    except OSError as error:
        raise StorageError(
            f"Can't use the artifact folder: {error.strerror}. Check the server's data folder."
        ) from None
