"""Git objects as pack files, the form in which they travel between nodes."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import IO

from core.git.command import git, output_of

_INDEX_HEADER = 8 + 256 * 4


@asynccontextmanager
async def packed(folder: Path, lines: Iterable[str], *options: str) -> AsyncIterator[Path]:
    """A pack of these objects, or with `--revs` of these revisions, with its index beside it."""
    with tempfile.TemporaryDirectory(dir=folder, prefix="packing-") as scratch:
        wanted = "".join(f"{line}\n" for line in lines).encode()
        process = await git(folder, "pack-objects", "-q", *options, f"{scratch}/pack", stdin=wanted)
        yield Path(scratch, f"pack-{output_of(process, 'pack the saved work').decode().strip()}.pack")


async def take_in(folder: Path, pack: IO[bytes]) -> Path:
    """Returns the pack's index."""
    process = await git(folder, "index-pack", "--stdin", stdin=pack)
    name = output_of(process, "read the saved work").split()[1].decode()
    return folder / f"objects/pack/pack-{name}.idx"


async def own_objects(folder: Path, like: str) -> set[str]:
    """Those in the folder itself. Git's own listings would add all that it borrows."""

    def look() -> set[str]:
        loose = {path.parent.name + path.name for path in folder.glob("objects/??/*")}
        in_packs = (indexed(index, like) for index in folder.glob("objects/pack/*.idx"))
        return {name for name in loose if len(name) == len(like)}.union(*in_packs)

    return await asyncio.to_thread(look)


def indexed(index: Path, like: str) -> set[str]:
    """The ids in a pack's index, which has their number at the end of its header and then lists them."""
    with index.open("rb") as file:
        count = int.from_bytes(file.read(_INDEX_HEADER)[-4:])
        return {file.read(len(like) // 2).hex() for _ in range(count)}
