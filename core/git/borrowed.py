"""The ids that a session's folders name. Those that the mirror has, it must keep."""

import asyncio
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from core.errors import FileError
from core.git.command import git, output_of
from core.git.packs import own_objects
from core.sandbox.folder import Folder, Parts

MOST_FILES = 100_000
MOST_BYTES = 50_000_000
_ID = re.compile(r"\b(?:[0-9a-f]{64}|[0-9a-f]{40})\b")
_OF_THE_ORIGIN = re.compile(r"^\.git/(?:(?:logs/)?refs/remotes/|FETCH_HEAD)")
_REMOTE_REF = re.compile(r"^\w+ refs/remotes/.*", re.MULTILINE)
_LINK = re.compile(rb"^(?:tree|parent|object) ([0-9a-f]+)$", re.MULTILINE)
_LOOSE_OBJECT = re.compile(r"[0-9a-f]{2}/(?:[0-9a-f]{62}|[0-9a-f]{38})")
_HEADS = ("HEAD", "ORIG_HEAD", "FETCH_HEAD", "MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "packed-refs")
_FOLDERS = ("refs", "logs", "worktrees", "rebase-merge", "rebase-apply", "sequencer")


def named_by_checkout(checkout: Folder, *, only_own: bool = False) -> set[str]:
    """By its refs, reflogs and loose objects. The agent can write these, so they are read as plain files.

    With `only_own`, not by its copies of the origin's refs, which a checkout that is made again gets anew,
    nor by its objects, which go with it.
    """
    found, room = set[str](), MOST_BYTES
    for parts in _ref_files(checkout):
        if only_own and _OF_THE_ORIGIN.search("/".join(parts)):
            continue
        with suppress(FileError):
            room -= len(content := checkout.read(parts, room))
            text = content.decode(errors="replace")
            if only_own and parts[1] == "packed-refs":
                # With no header it is only our list of the origin's refs.
                text = _REMOTE_REF.sub("", text) if text.startswith("#") else ""
            found.update(_ID.findall(text))
    return found if only_own else found.union(_named_by_loose_objects(checkout))


def _named_by_loose_objects(checkout: Folder) -> Iterator[str]:
    """A stash or a side branch may borrow from a branch whose ref `git fetch --prune` has since removed."""
    room = MOST_BYTES
    for parts in checkout.regular_files(MOST_FILES, below=(".git", "objects")):
        if room <= 0 or not _LOOSE_OBJECT.fullmatch("/".join(parts[2:])):
            continue
        with suppress(FileError, zlib.error), checkout.open(parts) as file:
            stream = zlib.decompressobj()
            if (start := stream.decompress(file.read(1024), 4)) != b"blob":
                room -= len(rest := stream.decompress(stream.unconsumed_tail + file.read(room), room))
                yield from _links(start, rest.partition(b"\0")[2], len(parts[3]) // 2 + 1)


def _ref_files(checkout: Folder) -> Iterator[Parts]:
    yield from ((".git", name) for name in _HEADS)
    for name in _FOLDERS:
        yield from checkout.regular_files(MOST_FILES, below=(".git", name))


async def named_by_store(store: Path, like: str) -> set[str]:
    """Its own objects, and all that they point to. A snapshot borrows any file that the mirror has."""
    if not (own := await own_objects(store, like)):
        return own
    listing = await _ask(store, "--batch-check=%(objectname) %(objecttype)", own)
    pointing = {name for name, kind in map(str.split, listing.decode().splitlines()) if kind != "blob"}
    contents = await _ask(store, "--batch", pointing)
    return own | await asyncio.to_thread(lambda: set(_pointed_to(contents, len(like) // 2)))


async def _ask(store: Path, option: str, ids: set[str]) -> bytes:
    asked = "".join(f"{each}\n" for each in ids).encode()
    return output_of(await git(store, "cat-file", option, stdin=asked), "read a session's snapshots")


def _pointed_to(contents: bytes, id_bytes: int) -> Iterator[str]:
    at = 0
    while at < len(contents):
        start = contents.index(b"\n", at) + 1
        _, kind, *size = contents[at:start].split()
        # One that has gone since it was listed has no size.
        at = start + int(size[0]) + 1 if size else start
        yield from _links(kind, contents[start:at], id_bytes)


def _links(kind: bytes, content: bytes, id_bytes: int) -> Iterator[str]:
    if kind == b"tree":
        # In a tree the first zero byte ends a name, and an id follows.
        yield from (each.hex() for each in re.findall(rb"\0(.{%d})" % id_bytes, content, re.DOTALL))
    else:
        yield from (each.decode() for each in _LINK.findall(content.partition(b"\n\n")[0]))
