"""A folder of a commit or a snapshot, read from git's objects."""

import os
import posixpath
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from core.git.command import git
from core.git.trees import TreeEntry

LARGEST_FILE = 30_000_000
MOST_LINKS = 5


@dataclass(frozen=True)
class SourceTree:
    paths: Collection[str]
    """Of all the files below it."""
    read_bytes: Callable[[str], Awaitable[bytes]]
    """Empty for a file that is missing, or larger than LARGEST_FILE."""
    parent: "SourceTree | None" = None
    """The repository's top, for a folder below it."""

    async def read(self, path: str) -> str:
        """Empty if there is no such file."""
        content = await self.read_bytes(path) if path in self.paths else b""
        return content.decode("utf-8-sig", errors="replace")

    async def text(self, *paths: str) -> str:
        return "\n".join([await self.read(path) for path in paths if path in self.paths])

    def below(self, folder: str) -> "SourceTree":
        paths = {path.removeprefix(f"{folder}/") for path in self.paths if path.startswith(f"{folder}/")}
        return SourceTree(paths, lambda path: self.read_bytes(f"{folder}/{path}"), self.parent or self)


def source_of(git_folder: Path, listed: Sequence[TreeEntry]) -> SourceTree:
    files = {entry.path: entry for entry in listed if not entry.is_submodule}
    contents: dict[str, bytes] = {}

    async def read(path: str) -> bytes:
        for _ in range(MOST_LINKS):
            if not (entry := files.get(path)):
                break
            if entry.id not in contents:
                process = await git(git_folder, "cat-file", "blob", entry.id, limit=LARGEST_FILE)
                contents[entry.id] = process.stdout if process.ok else b""
            if not entry.is_link:
                return contents[entry.id]
            path = posixpath.normpath(
                posixpath.join(posixpath.dirname(path), os.fsdecode(contents[entry.id]))
            )
        return b""

    return SourceTree(files.keys(), read)
