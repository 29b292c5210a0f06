"""Two snapshots as a reviewer counts them, where a renamed file is one file."""

import asyncio
import os
import tempfile
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from cachetools import LRUCache

from core.decoding import readable_name
from core.git.command import git, object_id, output_of
from core.git.trees import ChangeStatus, FileChange, TreeEntry

MOST_REMEMBERED = 20_000
_PURPOSE = "compare the snapshots"
_ABSENT = "000000"
_KINDS = {"100755": "executable", "120000": "a symbolic link", "160000": "a submodule"}


@dataclass(frozen=True)
class ChangedFile:
    old: TreeEntry | None
    new: TreeEntry | None
    added: int | None
    """Lines; None for a binary file."""
    removed: int | None

    @property
    def versions(self) -> list[TreeEntry]:
        return [each for each in (self.old, self.new) if each]

    @property
    def path(self) -> str:
        return self.versions[-1].path

    @property
    def has_same_content(self) -> bool:
        return bool(self.old and self.new and self.old.id == self.new.id)

    @property
    def status(self) -> ChangeStatus:
        if not (self.old and self.new):
            return ChangeStatus.ADDED if self.new else ChangeStatus.DELETED
        return ChangeStatus.MODIFIED if self.old.path == self.new.path else ChangeStatus.RENAMED

    @property
    def mode_in_words(self) -> str:
        """Such as "now executable". Empty for an ordinary file that stays one."""
        was, now = (_KINDS.get(each.mode, "") for each in (self.versions[0], self.versions[-1]))
        if was != now:
            return f"now {now}" if now else f"no longer {was}"
        return "" if now == "executable" and self.old else now.removeprefix("a ")


# Counting reads every changed file, and each image and unfolded part of a page asks again.
_listed: LRUCache[tuple[Path, str, str], list[ChangedFile]] = LRUCache(
    MOST_REMEMBERED, lambda files: len(files) + 1
)


async def changed_files(folder: Path, old: str, new: str) -> list[ChangedFile]:
    if old == new:
        return []
    if (files := _listed.get((folder, old, new))) is None:
        listing = await git(folder, "diff-tree", "-z", "--raw", "--numstat", *compared_trees(old, new))
        files = await asyncio.to_thread(_parse, output_of(listing, _PURPOSE))
        if len(files) < MOST_REMEMBERED:
            _listed[folder, old, new] = files
    return list(files)


async def listed_changes(folder: Path, old: str, new: str) -> list[FileChange]:
    """For results and cards, with words for what counts of lines can't say."""
    files = await changed_files(folder, old, new)
    only_ends = await _only_line_ends(folder, old, new, files)
    return [
        FileChange(
            path=readable_name(file.path),
            status=file.status,
            added=file.added,
            removed=file.removed,
            renamed_from=readable_name(file.versions[0].path) if file.status is ChangeStatus.RENAMED else "",
            remarks=tuple(filter(None, [file.mode_in_words, "only line ends" * (file.path in only_ends)])),
        )
        for file in files
    ]


def compared_trees(old: str, new: str) -> tuple[str, ...]:
    return "-r", "--find-renames", f"{object_id(old)}^{{tree}}", f"{object_id(new)}^{{tree}}"


async def blob_sizes(folder: Path, ids: Iterable[str]) -> dict[str, int]:
    """One that the folder lacks is left out."""
    listing = await git(folder, "cat-file", "--batch-check", stdin=_asked(ids))
    rows = (line.split() for line in output_of(listing, "read the files").decode().splitlines())
    return {row[0]: int(row[2]) for row in rows if row[1] == "blob"}


async def read_blobs(folder: Path, ids: Collection[str]) -> dict[str, bytes]:
    """All are in memory at once, so ask for their sizes first."""
    if not ids:
        return {}
    output = output_of(await git(folder, "cat-file", "--batch", stdin=_asked(ids)), "read the files")
    contents, at = {}, 0
    while at < len(output):
        start = output.index(b"\n", at) + 1
        name, *about = output[at:start].decode().split()
        at = start
        if about != ["missing"]:
            contents[name] = output[start : start + int(about[1])]
            at += int(about[1]) + 1
    return contents


async def marked_generated(folder: Path, tree: str, paths: Sequence[str]) -> dict[str, bool]:
    """What the `.gitattributes` of `tree` say of each, where they set or unset `linguist-generated`."""
    with tempfile.TemporaryDirectory(prefix="threadsmith-") as scratch:
        index, asked = Path(scratch, "index"), os.fsencode("".join(f"{path}\0" for path in paths))
        await git(folder, "read-tree", object_id(tree), index=index)
        options = ("--cached", "--stdin", "-z", "linguist-generated")
        fields = os.fsdecode((await git(folder, "check-attr", *options, stdin=asked, index=index)).stdout)
    rows = zip(fields.split("\0")[::3], fields.split("\0")[2::3], strict=False)
    return {path: value in ("set", "true") for path, value in rows if value != "unspecified"}


async def _only_line_ends(folder: Path, old: str, new: str, files: Sequence[ChangedFile]) -> set[str]:
    if not (paths := {file.path for file in files if file.added and file.added == file.removed}):
        return set()
    listing = await git(
        folder, "diff-tree", "-z", "--numstat", "--ignore-cr-at-eol", *compared_trees(old, new)
    )
    fields = iter(os.fsdecode(output_of(listing, _PURPOSE)).split("\0")[:-1])
    for field in fields:
        added, removed, path = field.split("\t", 2)
        if not path:
            _, path = next(fields), next(fields)
        if (added, removed) != ("0", "0"):
            paths.discard(path)
    return paths


def _asked(ids: Iterable[str]) -> bytes:
    return "".join(f"{object_id(each)}\n" for each in dict.fromkeys(ids)).encode()


def _parse(listing: bytes) -> list[ChangedFile]:
    """A header and a path for each file, then each file's counts. A renamed one has two paths in both."""
    fields = iter(os.fsdecode(listing).split("\0")[:-1])
    sides: list[tuple[TreeEntry | None, TreeEntry | None]] = []
    files: list[ChangedFile] = []
    for field in fields:
        if field.startswith(":"):
            old_mode, new_mode, old_id, new_id, status = field[1:].split()
            old_path = next(fields)
            new_path = next(fields) if status.startswith("R") else old_path
            old = TreeEntry(old_path, old_id, old_mode) if old_mode != _ABSENT else None
            sides.append((old, TreeEntry(new_path, new_id, new_mode) if new_mode != _ABSENT else None))
            continue
        added, removed, path = field.split("\t", 2)
        if not path:
            next(fields), next(fields)
        counts = (None, None) if added == "-" else (int(added), int(removed))
        files.append(ChangedFile(*sides[len(files)], *counts))
    return files
