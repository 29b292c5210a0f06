"""Reads the folders and files of snapshots. Only the host writes those, so no checkout is ever opened."""

import asyncio
from dataclasses import dataclass, field
from pathlib import Path

from core.config.secrets import REDACTED, Secrets
from core.decoding import readable_name
from core.git.command import git, object_id, output_of
from core.git.comparison import read_blobs
from core.git.trees import TreeEntry
from core.screen.masking import mask

LARGEST_READ = 5_000_000
DEEPEST_PATH = 100
_FOLDER = "040000"


@dataclass(frozen=True)
class Listed(TreeEntry):
    """Its `path` is readable, and from the repository's root."""

    size: int = 0

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def is_folder(self) -> bool:
        return self.mode == _FOLDER

    @property
    def is_readable(self) -> bool:
        return not (self.is_folder or self.is_submodule) and self.size <= LARGEST_READ


@dataclass(frozen=True)
class SnapshotFiles:
    """For one request: it remembers the folders that it has listed."""

    store: Path
    secrets: Secrets
    _listings: dict[tuple[str, str], dict[str, Listed]] = field(default_factory=dict)

    async def find(self, tree: str, path: str) -> Listed | None:
        """Name by name, so git never reads a path as a pattern, and no link is followed."""
        found: Listed | None = Listed("", tree, _FOLDER)
        for name in path.split("/", DEEPEST_PATH) if path else ():
            if not (found and found.is_folder):
                return None
            found = (await self.within(found)).get(name)
        return found

    async def within(self, folder: Listed) -> dict[str, Listed]:
        if (key := (folder.id, folder.path)) not in self._listings:
            listing = await git(self.store, "ls-tree", "-l", "-z", object_id(folder.id))
            self._listings[key] = await asyncio.to_thread(
                _parse, output_of(listing, "list the files"), folder
            )
        return self._listings[key]

    async def content(self, file: Listed) -> bytes:
        return (await read_blobs(self.store, [file.id])).get(file.id, b"")

    async def lines(self, file: Listed | None) -> list[str] | None:
        """As people are shown them. None for what is no text, or too large."""
        if not (file and file.is_readable) or is_binary(content := await self.content(file)):
            return None
        return await asyncio.to_thread(masked_lines, content.replace(b"\r\n", b"\n"), self.secrets)


def is_binary(content: bytes) -> bool:
    """By git's rule."""
    return b"\0" in content[:8000]


def masked_lines(content: bytes, secrets: Secrets) -> list[str]:
    """A file is masked whole, since a part of a key no longer looks like one."""
    for value in secrets.values:
        # The lines after a secret of several keep their numbers.
        content = content.replace(value.encode(), "\n".join(REDACTED for _ in value.split("\n")).encode())
    text = mask(content.decode(errors="surrogateescape"))
    return text.removesuffix("\n").split("\n") if text else []


def _parse(listing: bytes, folder: Listed) -> dict[str, Listed]:
    found, prefix = {}, f"{folder.path}/" if folder.path else ""
    for row in listing.split(b"\0")[:-1]:
        about, _, name = readable_name(row).partition("\t")
        mode, _, blob, size = about.split()
        found[name] = Listed(prefix + name, blob, mode, int(size) if size.isdigit() else 0)
    return found
