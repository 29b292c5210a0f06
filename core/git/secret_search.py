"""Screens what git would carry out: the names and the contents of files, in every commit."""

import asyncio
import os
import tempfile
from collections.abc import AsyncIterator, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import IO

from core.decoding import readable_name
from core.git.change import Change
from core.git.command import GIT_SECONDS, git, git_environment, object_id, output_of
from core.git.commits import Commit, Graph
from core.git.comparison import ChangedFile
from core.git.snapshots import Store
from core.git.tree_editing import changed_blobs
from core.sandbox.processes import Bounds, Program, run
from core.screen.findings import OWN_SECRET, Finding
from core.screen.masking import mask_patch
from core.screen.patterns import spots
from core.screen.screen import KEY_FILE, Screen, SecretHit, findings_of, is_key_file

BATCH_BYTES = 4_000_000
"""So much is in memory at once. A larger file goes through the disk."""
SUBMODULE = "160000"
_PURPOSE = "look for secrets"


@dataclass(frozen=True)
class _Written:
    path: str
    blob: str | None
    """None for a submodule, of which only the name is here."""
    commit: str
    """Empty if the change's files still have it."""


_Hits = Mapping[_Written, list[SecretHit]]


async def in_change(
    screen: Screen, store: Store, change: Change, commits: Sequence[Commit] = ()
) -> list[Finding]:
    """In its files and in `commits`, also what a later one took back. What its base holds is no finding."""
    return [each for there in (await by_path(screen, store, change, commits)).values() for each in there]


async def by_path(
    screen: Screen, store: Store, change: Change, commits: Sequence[Commit]
) -> dict[str, list[Finding]]:
    hits = await _hits(screen, store.folders.store, await _written(store, change, commits))
    return await _new_findings(screen, store, change, hits, {})


async def in_patch(
    screen: Screen, store: Store, change: Change, files: Iterable[ChangedFile], patch: bytes
) -> dict[str, list[Finding]]:
    """By path. Who downloads a patch may have no clone, so what it quotes of the base counts too."""
    written = {
        _Written(each.path, None if each.is_submodule else each.id, ""): file
        for file in files
        for each in file.versions
    }

    def is_quoted(file: ChangedFile, hit: SecretHit) -> bool:
        if file.has_same_content:
            return not hit.line and hit.value.encode("latin-1") in patch
        # A binary file is there whole. Of a secret of ours that has several lines, a hunk may have some.
        return file.added is None or hit.kind == OWN_SECRET or hit.value.encode("latin-1") in patch

    hits = await _hits(screen, store.folders.store, list(written))
    quoted = await asyncio.to_thread(
        lambda: {
            each: [hit for hit in there if is_quoted(written[each], hit)] for each, there in hits.items()
        }
    )
    return await _new_findings(screen, store, change, hits, quoted)


async def _new_findings(
    screen: Screen, store: Store, change: Change, hits: _Hits, counted_anyway: _Hits
) -> dict[str, list[Finding]]:
    if not hits:
        return {}
    folder, bases = store.folders.store, _bases(change)
    held = await _held(
        screen, folder, bases, {each.path for each in hits}, [h for e in hits.values() for h in e]
    )
    paths, blobs = set[str](), set[str]()
    for base in bases:
        listing = await git(folder, "ls-tree", "-r", "-z", object_id(base))
        for row in os.fsdecode(output_of(listing, _PURPOSE)).split("\0")[:-1]:
            about, _, path = row.partition("\t")
            paths.add(path)
            blobs.add(about.split()[2])
    held |= await asyncio.to_thread(lambda: {hit.value for hit in screen.in_text("", "\n".join(paths))})
    found: dict[str, dict[str, Finding]] = {}
    for file, there in hits.items():
        # Of a file that was moved or copied, only the name is new.
        fresh = screen.in_name(readable_name(file.path)) if file.blob in blobs else there
        new = (h for h in fresh if h.value not in held and not (h.kind == KEY_FILE and file.path in paths))
        for finding in findings_of([*new, *counted_anyway.get(file, ())], file.commit):
            found.setdefault(file.path, {}).setdefault(finding.key, finding)
    return {path: list(there.values()) for path, there in found.items()}


async def mask_new(store: Store, change: Change, patch: str) -> str:
    """For a patch that is to be applied, which it couldn't be with the base's own lines masked."""
    values = await asyncio.to_thread(lambda: {patch[s.start : s.stop] for s in spots(patch) if s.is_likely})
    if not values:
        return patch
    held = await _in_plain_sight(store.folders.store, _bases(change), {v for v in values if v.isascii()})
    return await asyncio.to_thread(mask_patch, patch, held)


def _bases(change: Change) -> list[str]:
    return list(dict.fromkeys([*change.upstream, change.base.commit]))


async def _written(store: Store, change: Change, commits: Sequence[Commit]) -> list[_Written]:
    """The change's files first, so that a finding names the line where it is now."""
    steps = [("", change.tree, change.upstream), *((each.id, each.tree, each.parents) for each in commits)]
    found: dict[tuple[str, str], _Written] = {}
    for commit, tree, parents in steps:
        parents = parents or (await Graph(store.folders.store).empty_tree(),)
        first, *others = [await changed_blobs(store, parent, tree) for parent in parents]
        for path, (_, blob) in first.items():
            if blob and all(path in other for other in others):
                file = _Written(path, None if blob.mode == SUBMODULE else blob.id, commit)
                found.setdefault((path, blob.id), file)
    return list(found.values())


async def _hits(screen: Screen, folder: Path, written: Sequence[_Written]) -> _Hits:
    hits = await asyncio.to_thread(lambda: {f: screen.in_name(readable_name(f.path)) for f in written})
    by_blob: dict[str, list[_Written]] = {}
    for file in written:
        if file.blob:
            by_blob.setdefault(file.blob, []).append(file)

    def search(contents: Mapping[str, IO[bytes]]) -> None:
        for blob, content in contents.items():
            for file in by_blob[blob]:
                name = readable_name(file.path)
                hits[file] += screen.in_content(name, content)
                if is_key_file(name, is_public=False):
                    hits[file].append(screen.as_whole(name, KEY_FILE, content))

    async for contents in _contents(folder, by_blob):
        await asyncio.to_thread(search, contents)
    return {file: there for file, there in hits.items() if there}


async def _held(
    screen: Screen, folder: Path, bases: Sequence[str], paths: Collection[str], hits: Iterable[SecretHit]
) -> set[str]:
    """The values that a base has: in the same files, which may be packed, or anywhere in plain sight."""
    names = [f"{base}:{path}" for base in bases for path in paths if "\n" not in path]
    held = set[str]()

    def search(contents: Mapping[str, IO[bytes]]) -> None:
        for content in contents.values():
            held.update(hit.value for hit in screen.in_content("", content) if hit.kind != KEY_FILE)

    async for contents in _contents(folder, names):
        await asyncio.to_thread(search, contents)
    return held | await _in_plain_sight(folder, bases, {hit.value for hit in hits if hit.line} - held)


async def _in_plain_sight(folder: Path, bases: Sequence[str], values: Iterable[str]) -> set[str]:
    if not (wanted := {value for value in values if "\n" not in value}):
        return set()
    lines = "".join(f"{value}\n" for value in wanted).encode("latin-1")
    options = ("--fixed-strings", "--only-matching", "-h", "--text", "-f", "-")
    # If it fails or is cut off, the rest count as new.
    process = await git(folder, "grep", *options, *map(object_id, bases), stdin=lines)
    return wanted.intersection(process.stdout.decode("latin-1").split("\n"))


async def _contents(folder: Path, names: Collection[str]) -> AsyncIterator[Mapping[str, IO[bytes]]]:
    """By id, a few at a time. A name that is no file is left out."""
    if not names:
        return
    listing = await git(folder, "cat-file", "--batch-check", stdin=_lines(names))
    rows = (line.split() for line in os.fsdecode(output_of(listing, _PURPOSE)).split("\n"))
    sizes = {row[0]: int(row[2]) for row in rows if len(row) == 3 and row[1] == "blob" and row[2].isdigit()}
    batch: dict[str, int] = {}
    room = BATCH_BYTES
    for blob, size in sizes.items():
        if size > BATCH_BYTES:
            with tempfile.NamedTemporaryFile(dir=folder) as spool:
                argv = ["sh", "-c", 'exec git cat-file blob "$1" > "$2"', "sh", object_id(blob), spool.name]
                output_of(await run(Program(argv, git_environment(folder)), Bounds(GIT_SECONDS)), _PURPOSE)
                yield {blob: spool}
            continue
        if size > room:
            yield await _read(folder, batch)
            batch, room = {}, BATCH_BYTES
        batch[blob], room = size, room - size
    if batch:
        yield await _read(folder, batch)


async def _read(folder: Path, sizes: Mapping[str, int]) -> dict[str, IO[bytes]]:
    output = output_of(await git(folder, "cat-file", "--batch=", stdin=_lines(sizes)), _PURPOSE)
    contents: dict[str, IO[bytes]] = {}
    start = 1
    for blob, size in sizes.items():
        contents[blob] = BytesIO(output[start : start + size])
        # Each has a line break after it, and the next an empty header.
        start += size + 2
    return contents


def _lines(names: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{name}\n" for name in names))
