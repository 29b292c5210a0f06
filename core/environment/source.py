"""A folder of a commit or a snapshot, read from git's objects."""

from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass

LARGEST_FILE = 30_000_000


@dataclass(frozen=True)
class Source:
    paths: Collection[str]
    """Of all the files below it."""
    read_bytes: Callable[[str], Awaitable[bytes]]
    """Empty for a file that is missing, or larger than LARGEST_FILE."""
    parent: "Source | None" = None
    """The repository's top, for a folder below it."""

    async def read(self, path: str) -> str:
        """Empty if there is no such file."""
        content = await self.read_bytes(path) if path in self.paths else b""
        return content.decode("utf-8-sig", errors="replace")

    async def text(self, *paths: str) -> str:
        return "\n".join([await self.read(path) for path in paths if path in self.paths])

    def below(self, folder: str) -> "Source":
        paths = {path.removeprefix(f"{folder}/") for path in self.paths if path.startswith(f"{folder}/")}
        return Source(paths, lambda path: self.read_bytes(f"{folder}/{path}"), self.parent or self)
