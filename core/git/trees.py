"""Lists a git tree."""

import asyncio
import math
import os
from dataclasses import dataclass
from pathlib import Path

from cachetools import LRUCache

from core.git.command import git, object_id, output_of

BLOCK = 4096
INDEX_BYTES = 400
"""For each file, in the copies of git's index and in its folder."""
_sizes: LRUCache[str, int] = LRUCache(64)


@dataclass(frozen=True)
class Entry:
    path: str
    id: str
    mode: str

    @property
    def is_submodule(self) -> bool:
        return self.mode == "160000"

    @property
    def is_link(self) -> bool:
        return self.mode == "120000"


async def entries(folder: Path, tree: str) -> list[Entry]:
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


def _parse(listing: bytes) -> list[Entry]:
    rows = (row.partition("\t") for row in os.fsdecode(listing).split("\0")[:-1])
    return [Entry(path, head.rpartition(" ")[2], head[:6]) for head, _, path in rows]
