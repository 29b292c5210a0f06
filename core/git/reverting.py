"""Makes a snapshot in which some files are as an earlier one has them."""

import asyncio
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from core.decoding import readable, readable_name
from core.git.command import git, object_id, output_of
from core.git.snapshots import Store

_PURPOSE = "put files back"


@dataclass(frozen=True)
class Reverted:
    tree: str
    paths: list[str]


async def revert(store: Store, before: str, after: str, is_kept: Callable[[str], bool]) -> Reverted | None:
    """None if every change from `before` to `after` is kept."""
    folder = store.folders.store
    listing = await git(folder, "diff-tree", "-r", "-z", "--raw", object_id(before), object_id(after))
    if not (entries := await asyncio.to_thread(_old_entries, output_of(listing, _PURPOSE), is_kept)):
        return None
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        index, old = Path(scratch, "index"), b"".join(entries.values())
        output_of(await git(folder, "read-tree", after, index=index), _PURPOSE)
        output_of(await git(folder, "update-index", "-z", "--index-info", stdin=old, index=index), _PURPOSE)
        tree = output_of(await git(folder, "write-tree", index=index), _PURPOSE)
    return Reverted(object_id(readable(tree).strip()), list(entries))


def _old_entries(listing: bytes, is_kept: Callable[[str], bool]) -> dict[str, bytes]:
    """By name, as `update-index` reads them. A file that wasn't there has mode 0, which removes it."""
    fields, entries = listing.split(b"\0")[:-1], {}
    for header, path in zip(fields[::2], fields[1::2], strict=True):
        if not is_kept(name := readable_name(path)):
            mode, _, blob, *_ = header.removeprefix(b":").split()
            entries[name] = b"%s %s\t%s\0" % (mode, blob, path)
    return entries
