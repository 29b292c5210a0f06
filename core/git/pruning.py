"""Takes out of a mirror all that neither the origin's branches and tags nor the given ids reach.

What stays is packed aside, which is slow and holds up nobody. The swap that follows is quick.
"""

import asyncio
import hashlib
import shutil
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from core.git.command import ensure_git_folder, git, git_environment, output_of
from core.git.commits import Graph
from core.git.mirror import FETCHED, Mirror
from core.git.remote import FETCH_SECONDS
from core.sandbox.layout import remove_tree
from core.sandbox.processes import Bounds, Program, in_thread, run
from core.sandbox.shares.disk import Disk

# A backup leaves out whatever is named so.
_STAGE = "tmp_pack_pruning"
_LFS_POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize {}\n"


async def loose_ends(mirror: Mirror) -> set[str] | None:
    """Pull requests and single commits count too: whoever wants one again fetches it again."""
    ends = await asyncio.to_thread(mirror.guard.loose_ends)
    return None if ends is None else ends.union((await _fetched(mirror)).values())


async def reaches_all(mirror: Mirror, roots: Collection[str], ends: Collection[str]) -> bool:
    """It walks only commits, and only those that differ, so it is cheap however large the repository is."""
    if not (rest := await _kinds(mirror.path, set(ends) - set(roots))):
        return True
    if set(rest.values()) != {"commit"}:
        return False
    lines = _lines([*rest, *(f"^{each}" for each in roots)])
    listing = await git(mirror.path, "rev-list", "-n1", "--ignore-missing", "--stdin", stdin=lines)
    return not output_of(listing, "compare the mirror with its origin")


@dataclass
class Pruning:
    mirror: Mirror
    disk: Disk
    like: str
    _old_files: list[Path] = field(default_factory=list)
    _old_ends: set[str] = field(default_factory=set)
    _roots: set[str] = field(default_factory=set)
    _extras: set[str] = field(default_factory=set)
    """The roots that the origin no longer has."""

    @property
    def _stage(self) -> Path:
        return self.mirror.path / _STAGE

    async def pack_aside(self, needed: Collection[str]) -> None:
        await in_thread(self._begin)
        tips = set((await self.mirror.refs()).values())
        await self._pack(tips)
        # Asked of this pack alone, so that the answer is exact.
        self._roots = tips | await Graph(self.mirror.path).present(needed)
        await in_thread((self._stage / "objects/info/alternates").unlink)
        self._extras = self._roots - await Graph(self._stage).present(self._roots)
        await in_thread(self._make_stage)
        await self._pack(self._extras)

    async def swap(self, needed: Collection[str]) -> None:
        """The caller has every turn, and no session is at work. `needed` is as of now."""
        guard, fetched = self.mirror.guard, await _fetched(self.mirror)
        new_ends = (await asyncio.to_thread(guard.loose_ends) or set()) - self._old_ends
        wanted = {*(await self.mirror.refs()).values(), *needed, *new_ends} - self._roots
        late = await Graph(self.mirror.path).present(wanted)
        await self._pack(late, without=self._roots)
        # So that after a crash the next sweep starts over.
        await in_thread(guard.set_loose_ends, None)
        deletions = _lines(f"delete {name}" for name in fetched)
        output_of(await git(self.mirror.path, "update-ref", "--stdin", stdin=deletions), "prune the mirror")
        await in_thread(self._replace_objects)
        await self._prune_lfs()
        await in_thread(self.mirror.note_pruned)
        await in_thread(guard.set_loose_ends, self._extras | late)

    async def close(self) -> None:
        await in_thread(remove_tree, self._stage)

    def _begin(self) -> None:
        remove_tree(self._stage)
        self._make_stage()
        # Listed first: whatever a fetch adds from here on stays.
        objects = self.mirror.path / "objects"
        self._old_files = [*objects.glob("pack/pack-*"), *objects.glob("[0-9a-f][0-9a-f]/[0-9a-f]*")]
        self._old_ends = self.mirror.guard.loose_ends() or set()

    def _make_stage(self) -> None:
        ensure_git_folder(self._stage, self.like, borrows="../../objects")

    async def _pack(self, roots: Collection[str], without: Iterable[str] = ()) -> None:
        if not roots:
            return
        await in_thread(self._prepare_to_pack)
        options = ("-q", "--revs", "--delta-base-offset", "--honor-pack-keep", "--non-empty")
        command = ["nice", "git", "-c", "pack.threads=1", "-c", "core.fsync=all", "pack-objects", *options]
        lines = _lines([*roots, *(f"^{each}" for each in without)])
        program = Program(
            [*command, f"{self._stage}/objects/pack/pack"], git_environment(self._stage), stdin=lines
        )
        output_of(
            await run(program, Bounds(FETCH_SECONDS, disk_is_low=self.disk.is_still_low)), "pack the mirror"
        )

    def _prepare_to_pack(self) -> None:
        # What is packed already isn't packed again.
        for pack in self._stage.glob("objects/pack/*.pack"):
            pack.with_suffix(".keep").touch()
        with suppress(FileNotFoundError):
            shutil.copyfile(self.mirror.path / "shallow", self._stage / "shallow")

    def _replace_objects(self) -> None:
        """Git knows a pack by its index, so that comes last and goes first."""
        objects, new = self.mirror.path / "objects", set()
        for suffix in (".pack", ".idx"):
            for path in self._stage.glob(f"objects/pack/pack-*{suffix}"):
                new.add(path.replace(objects / "pack" / path.name))
        for path in sorted(set(self._old_files) - new, key=lambda each: each.suffix != ".idx"):
            path.unlink(missing_ok=True)
        # The operator's git settings may have had a fetch write these, and they name what is gone.
        for name in ("info/commit-graph", "info/commit-graphs", "pack/multi-pack-index", "../logs"):
            remove_tree(objects / name)

    async def _prune_lfs(self) -> None:
        """A file goes with its pointer. One whose pointer is written oddly is fetched again when needed."""
        unnamed = await in_thread(self._lfs_by_pointer)
        for folder in (self.mirror.path, *self.mirror.path.glob("objects/modules/*")):
            for pointer in await Graph(folder).present(unnamed):
                del unnamed[pointer]
        for path in unnamed.values():
            await in_thread(path.unlink, True)

    def _lfs_by_pointer(self) -> dict[str, Path]:
        found = {}
        for path in self.mirror.lfs.glob("objects/??/??/*"):
            pointer = _LFS_POINTER.format(path.name, path.stat().st_size).encode()
            hashing = hashlib.sha256 if len(self.like) == 64 else hashlib.sha1
            found[hashing(b"blob %d\0%b" % (len(pointer), pointer)).hexdigest()] = path
        return found


async def _fetched(mirror: Mirror) -> dict[str, str]:
    listing = await git(mirror.path, "for-each-ref", "--format=%(refname) %(objectname)", FETCHED)
    return dict(line.split() for line in output_of(listing, "read the mirror").decode().splitlines())


async def _kinds(folder: Path, ids: Collection[str]) -> dict[str, str]:
    """Of those that are there."""
    if not ids:
        return {}
    listing = await git(folder, "cat-file", "--batch-check=%(objectname) %(objecttype)", stdin=_lines(ids))
    rows = map(str.split, output_of(listing, "read the mirror").decode().splitlines())
    return {name: kind for name, kind in rows if kind != "missing"}


def _lines(lines: Iterable[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()
