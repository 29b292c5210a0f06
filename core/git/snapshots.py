"""A session's snapshots, in a git folder that only the host writes and that outlives the checkout."""

import asyncio
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from core.config.secrets import Secrets
from core.decoding import excerpt, longest_secret
from core.errors import WorkspaceError
from core.git.change import Change
from core.git.command import ensure_git_folder, git, object_id, output_of
from core.git.comparison import blob_sizes, changed_files, compared_trees
from core.git.mirror import Mirror
from core.git.trees import FileChange, parse_changes
from core.sandbox.layout import Layout, ensure_files
from core.sandbox.processes import Stop
from core.screen.patterns import LONGEST_SECRET

CUT = "\n[The diff is cut here.]\n"
MOST_PUT_LAST = 100


@dataclass(frozen=True)
class Store:
    folders: Layout
    mirror: Mirror

    def create(self, like: str) -> None:
        self.folders.create()
        self.folders.link_upstream(self.mirror.path / "objects")
        ensure_git_folder(self.folders.store, like, borrows=f"../../{self.folders.upstream.name}")
        with suppress(FileNotFoundError):
            ensure_files(self.folders.store, {"shallow": (self.mirror.path / "shallow").read_text()})

    async def is_complete(self, tree: str) -> bool:
        return (await git(self.folders.store, "rev-list", "--quiet", "--objects", _tree(tree))).ok

    async def has_all(self, change: Change) -> bool:
        return (await git(self.folders.store, "rev-list", "--quiet", "--objects", *revisions(change))).ok

    async def has(self, tree: str) -> bool:
        return (await git(self.folders.store, "cat-file", "-e", _tree(tree))).ok

    async def keep(self, tips: Sequence[str], pack: IO[bytes]) -> None:
        store = self.folders.store
        output_of(await git(store, "unpack-objects", "-q", "--strict", stdin=pack), "store the snapshot")
        for tip in tips:
            await self.mark(tip)

    async def mark(self, tip: str, prefix: str = "") -> None:
        store, ref = self.folders.store, f"refs/snapshots/{prefix}{object_id(tip)}"
        await asyncio.to_thread((store / f"{ref}.lock").unlink, missing_ok=True)
        output_of(await git(store, "update-ref", ref, tip), "store the snapshot")

    async def copy_to(self, other: "Store", *wanted: str) -> None:
        """Both stores borrow from the mirror, so only what the mirror lacks is copied."""
        packs = other.folders.store / "objects/pack/pack"
        arguments = ("pack-objects", "-q", "--revs", "--local", "--window=0", "--non-empty", str(packs))
        lines = "".join(f"{each}\n" for each in wanted).encode()
        output_of(
            await git(self.folders.store, *arguments, stdin=lines), f"read the snapshot {wanted[0][:12]}"
        )

    async def changes(self, old: str, new: str) -> list[FileChange]:
        if old == new:
            return []
        listing = await git(
            self.folders.store, "diff-tree", "-r", "-z", "--raw", "--numstat", _tree(old), _tree(new)
        )
        return await asyncio.to_thread(parse_changes, output_of(listing, "compare the snapshots"))

    async def diff(self, old: str, new: str, limit: int, secrets: Secrets, paths: Sequence[str] = ()) -> str:
        return await self._diff(old, new, limit, secrets, [f":(literal){path}" for path in paths])

    async def whole_diff(self, old: str, new: str, limit: int, secrets: Secrets) -> str:
        """If it has to be cut, its largest files come last, so that a lock file doesn't hide the others."""
        diff = await self.diff(old, new, limit, secrets)
        if not diff.endswith(CUT):
            return diff
        files = await changed_files(self.folders.store, old, new)
        versions = [each for file in files for each in file.versions]
        sizes = await blob_sizes(self.folders.store, (each.id for each in versions))
        texts = (file for file in files if file.added is not None)
        large = [file for file in texts if any(sizes.get(each.id, 0) > limit // 20 for each in file.versions)]
        if not (paths := [each.path for file in large[:MOST_PUT_LAST] for each in file.versions]):
            return diff
        first = await self._diff(old, new, limit, secrets, [f":(literal,exclude){path}" for path in paths])
        room = max(limit - len(first), len(CUT))
        return first if first.endswith(CUT) else first + await self.diff(old, new, room, secrets, paths)

    async def _diff(self, old: str, new: str, limit: int, secrets: Secrets, pathspecs: Sequence[str]) -> str:
        if old == new:
            return ""
        arguments = ("diff-tree", "--patch", *compared_trees(old, new), "--", *pathspecs)
        process = await git(
            self.folders.store, *arguments, limit=limit + max(LONGEST_SECRET, longest_secret(secrets))
        )
        is_cut = process.stop is Stop.OUTPUT
        patch = process.stdout if is_cut else output_of(process, "compare the snapshots")
        return await asyncio.to_thread(excerpt, patch, limit, secrets, CUT, whole=not is_cut)


def revisions(change: Change) -> list[str]:
    """All that the change has and its base commit lacks."""
    commits = map(object_id, (change.head, *change.merging, *change.upstream))
    return [
        *map(_tree, {change.tree, change.files, change.since}),
        *commits,
        f"^{object_id(change.base.commit)}",
    ]


def _tree(commit_or_tree: str) -> str:
    return f"{object_id(commit_or_tree)}^{{tree}}"


async def hand_down(parent: Store, child: Store, change: Change, *, logs: bool = False) -> None:
    """Gives a sub-agent or a fork, which has a store of its own, the change and the attached files."""
    theirs, ours = parent.folders, child.folders
    try:
        await asyncio.to_thread(child.create, like=change.head)
        await asyncio.to_thread(_copy_folder, theirs.inputs, ours.inputs)
        if logs:
            await asyncio.to_thread(_copy_folder, theirs.logs, ours.logs)
    except OSError as error:
        raise WorkspaceError(
            f"Can't copy the thread's files: {error}. Check the server's data folder."
        ) from None
    if not await child.has_all(change):
        await parent.copy_to(child, *revisions(change))


def _copy_folder(old: Path, new: Path) -> None:
    if old.is_dir():
        shutil.copytree(old, new, symlinks=True, dirs_exist_ok=True)
