"""The files that the agent left for the team in $OUTPUT_DIR."""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from core.decoding import readable_name
from core.errors import FileError, MissingFile
from core.sandbox.folder import Folder, Parts

MOST_FILES = 100
MOST_ENTRIES = 2000
MOST_HASHED_BYTES = 64 << 20
_CHUNK = 1 << 20


@dataclass(frozen=True)
class OutputFile:
    name: str
    size: int
    sha256: str
    """For a file beyond MOST_HASHED_BYTES, of that many bytes and its size."""


def list_outputs(folder: Folder) -> list[OutputFile]:
    found = []
    for name, parts in sorted(_names(folder).items()):
        with suppress(FileError):
            found.append(_describe(folder, name, parts))
    return found


def read_output(folder: Folder, name: str, limit: int) -> bytes:
    if not (parts := _names(folder).get(name)):
        raise MissingFile(f"There is no output file called {name}.")
    return folder.read(parts, limit)


def written_since(folder: Folder, since: float) -> list[str]:
    found = []
    for name, parts in sorted(_names(folder).items()):
        if (status := folder.status(parts)) and status.st_ctime >= since:
            found.append(name)
    return found


def _names(folder: Folder) -> dict[str, Parts]:
    everything = sorted(folder.regular_files(MOST_ENTRIES), key=lambda parts: (len(parts), parts))
    return {readable_name("/".join(parts)): parts for parts in everything[:MOST_FILES]}


def _describe(folder: Folder, name: str, parts: Parts) -> OutputFile:
    digest = hashlib.sha256()
    with folder.open(parts) as file:
        size = os.fstat(file.fileno()).st_size
        for chunk in islice(iter(lambda: file.read(_CHUNK), b""), MOST_HASHED_BYTES // _CHUNK):
            digest.update(chunk)
    if size > MOST_HASHED_BYTES:
        digest.update(str(size).encode())
    return OutputFile(name, size, digest.hexdigest())
