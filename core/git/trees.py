"""Lists a git tree, and the files in which two trees differ."""

import asyncio
import math
import os
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from cachetools import LRUCache
from pydantic import BaseModel, ConfigDict

from core.decoding import readable_name
from core.git.command import git, object_id, output_of

BLOCK = 4096
INDEX_BYTES = 400
"""For each file, in the copies of git's index and in its folder."""
_sizes: LRUCache[str, int] = LRUCache(64)


@dataclass(frozen=True)
class TreeEntry:
    path: str
    id: str
    mode: str

    @property
    def is_submodule(self) -> bool:
        return self.mode == "160000"

    @property
    def is_link(self) -> bool:
        return self.mode == "120000"


async def entries(folder: Path, tree: str) -> list[TreeEntry]:
    listing = await git(folder, "ls-tree", "-r", "-z", object_id(tree))
    return await asyncio.to_thread(_parse, output_of(listing, "list the files"))


async def checkout_size(folder: Path, tree: str) -> int:
    """About how much disk its files take."""
    if tree not in _sizes:
        listing = output_of(await git(folder, "ls-tree", "-r", "-l", "-z", object_id(tree)), "list the files")
        _sizes[tree] = await asyncio.to_thread(_add_up, listing)
    return _sizes[tree]


def _add_up(listing: bytes) -> int:
    sizes = (row.partition(b"\t")[0].split()[3] for row in listing.split(b"\0")[:-1])
    return sum(math.ceil(int(size) / BLOCK) * BLOCK + INDEX_BYTES for size in sizes if size.isdigit())


def _parse(listing: bytes) -> list[TreeEntry]:
    rows = (row.partition("\t") for row in os.fsdecode(listing).split("\0")[:-1])
    return [TreeEntry(path, head.rpartition(" ")[2], head[:6]) for head, _, path in rows]


class ChangeStatus(StrEnum):
    ADDED = "added"
    MODIFIED = "modified"
    DELETED = "deleted"
    RENAMED = "renamed"
    """Only in lists for people. `Store.changes` has one file deleted and one added."""


class FileChange(BaseModel):
    model_config = ConfigDict(frozen=True)

    path: str
    status: ChangeStatus
    added: int | None
    """Lines; None for a binary file."""
    removed: int | None
    renamed_from: str = ""
    remarks: tuple[str, ...] = ()
    """Such as "now executable"."""

    @property
    def paths(self) -> list[str]:
        return [path for path in (self.renamed_from, self.path) if path]

    @property
    def remark(self) -> str:
        """What its counts of lines don't say. Empty for a plain edit."""
        status = f"renamed from {self.renamed_from}" if self.renamed_from else self.status.value
        return ", ".join([*[status] * (self.status is not ChangeStatus.MODIFIED), *self.remarks])


_STATUSES = {b"A": ChangeStatus.ADDED, b"D": ChangeStatus.DELETED}


def parse_changes(listing: bytes) -> list[FileChange]:
    """Reads `diff-tree -z --raw --numstat`: a header and a path for each file, then each file's counts."""
    fields = listing.split(b"\0")[:-1]
    middle = len(fields) // 3 * 2
    return [
        _change(header, counts) for header, counts in zip(fields[:middle:2], fields[middle:], strict=True)
    ]


def _change(header: bytes, counts: bytes) -> FileChange:
    added, removed, path = counts.split(b"\t", 2)
    return FileChange(
        path=readable_name(path),
        status=_STATUSES.get(header[-1:], ChangeStatus.MODIFIED),
        added=int(added) if added.isdigit() else None,
        removed=int(removed) if removed.isdigit() else None,
    )
