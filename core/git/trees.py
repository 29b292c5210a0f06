"""Lists a git tree."""

import asyncio
import os
from dataclasses import dataclass
from pathlib import Path

from core.git.command import git, object_id, output_of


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


def _parse(listing: bytes) -> list[Entry]:
    rows = (row.partition("\t") for row in os.fsdecode(listing).split("\0")[:-1])
    return [Entry(path, head.rpartition(" ")[2], head[:6]) for head, _, path in rows]
