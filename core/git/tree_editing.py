"""Reads the files in which two snapshots differ, and makes new trees out of them, with no checkout."""

import asyncio
import os
import tempfile
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from core.decoding import readable, readable_name
from core.git.command import git, object_id, output_of
from core.git.snapshots import Store

LARGEST_TEXT = 2_000_000
MOST_TEXT = 40_000_000
PLAIN_MODES = ("100644", "100755")
_PURPOSE = "compare or put back files"


@dataclass(frozen=True)
class Blob:
    mode: str
    id: str


@dataclass(frozen=True)
class FileText:
    """A file to be written."""

    mode: str
    content: str


Versions = tuple[Blob | None, Blob | None]


@dataclass(frozen=True)
class Reverted:
    tree: str
    paths: list[str]


async def changed_blobs(store: Store, before: str, after: str) -> dict[str, Versions]:
    """By path, decoded as the file system does."""
    listing = await git(
        store.folders.store, "diff-tree", "-r", "-z", "--raw", object_id(before), object_id(after)
    )
    return await asyncio.to_thread(_parse_raw, output_of(listing, _PURPOSE))


def _parse_raw(listing: bytes) -> dict[str, Versions]:
    fields, found = os.fsdecode(listing).split("\0")[:-1], {}
    for header, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, old, new, _ = header.removeprefix(":").split()
        found[path] = (
            Blob(old_mode, old) if int(old_mode) else None,
            Blob(new_mode, new) if int(new_mode) else None,
        )
    return found


async def read_texts(store: Store, names: Iterable[str]) -> dict[str, str]:
    """By a blob's id, or by TREE:PATH. What is missing or past the limits is left out."""
    if not (wanted := [name for name in dict.fromkeys(names) if "\n" not in name]):
        return {}
    sizes, room = {}, MOST_TEXT
    listing = await _cat(store, "--batch-check=%(objecttype) %(objectsize)", wanted)
    for name, line in zip(wanted, listing.split(b"\n"), strict=False):
        kind, _, size = line.partition(b" ")
        if kind == b"blob" and int(size) <= min(room, LARGEST_TEXT):
            sizes[name] = int(size)
            room -= int(size)
    contents, texts, start = await _cat(store, "--batch=", list(sizes)) if sizes else b"", {}, 1
    for name, length in sizes.items():
        texts[name] = contents[start : start + length].decode(errors="surrogateescape")
        # Each has a line break after it, and the next an empty header.
        start += length + 2
    return texts


async def _cat(store: Store, option: str, names: list[str]) -> bytes:
    asked = os.fsencode("".join(f"{name}\n" for name in names))
    return output_of(
        await git(store.folders.store, "cat-file", option, stdin=asked, limit=2 * MOST_TEXT), _PURPOSE
    )


async def edit_tree(store: Store, tree: str, files: Mapping[str, Blob | FileText | None]) -> str:
    """`tree` with these files. None removes one."""
    if not files:
        return tree
    folder, absent = store.folders.store, Blob("0", "0" * len(tree))
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        written = await _write(folder, Path(scratch), [e for e in files.values() if isinstance(e, FileText)])
        blobs = {path: written[e] if isinstance(e, FileText) else e or absent for path, e in files.items()}
        rows = os.fsencode("".join(f"{blob.mode} {blob.id}\t{path}\0" for path, blob in blobs.items()))
        index = Path(scratch, "index")
        output_of(await git(folder, "read-tree", object_id(tree), index=index), _PURPOSE)
        output_of(await git(folder, "update-index", "-z", "--index-info", stdin=rows, index=index), _PURPOSE)
        return object_id(readable(output_of(await git(folder, "write-tree", index=index), _PURPOSE)).strip())


async def _write(folder: Path, scratch: Path, texts: list[FileText]) -> dict[FileText, Blob]:
    def spill() -> bytes:
        for number, text in enumerate(texts):
            (scratch / str(number)).write_bytes(text.content.encode(errors="surrogateescape"))
        return b"".join(os.fsencode(scratch / str(number)) + b"\n" for number in range(len(texts)))

    if not texts:
        return {}
    paths = await asyncio.to_thread(spill)
    hashed = await git(folder, "hash-object", "-w", "--no-filters", "--stdin-paths", stdin=paths)
    ids = readable(output_of(hashed, _PURPOSE)).split()
    return {text: Blob(text.mode, blob) for text, blob in zip(texts, ids, strict=True)}


async def revert(store: Store, before: str, after: str, is_kept: Callable[[str], bool]) -> Reverted | None:
    """None if every change from `before` to `after` is kept."""
    changed = await changed_blobs(store, before, after)
    old = await asyncio.to_thread(
        lambda: {path: blob for path, (blob, _) in changed.items() if not is_kept(readable_name(path))}
    )
    return Reverted(await edit_tree(store, after, old), list(map(readable_name, old))) if old else None
