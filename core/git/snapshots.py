"""A session's snapshots, in a git folder that only the host writes and that outlives the checkout."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from core.config.secrets import Secrets
from core.decoding import excerpt, longest_secret
from core.git.changes import FileChange, parse_changes
from core.git.command import ensure_git_folder, git, object_id, output_of
from core.git.mirror import Mirror
from core.sandbox.layout import Layout
from core.sandbox.processes import Stop


@dataclass(frozen=True)
class Store:
    folders: Layout
    mirror: Mirror

    @property
    def index(self) -> Path:
        """Remembers file times, so that a snapshot reads only the files that changed."""
        return self.folders.store / "last-index"

    def create(self, like: str) -> None:
        self.folders.create()
        self.folders.link_upstream(self.mirror.path / "objects")
        ensure_git_folder(self.folders.store, like, borrows=f"../../{self.folders.upstream.name}")

    async def is_complete(self, tree: str) -> bool:
        return (await git(self.folders.store, "rev-list", "--quiet", "--objects", _tree(tree))).ok

    async def has(self, tree: str) -> bool:
        return (await git(self.folders.store, "cat-file", "-e", _tree(tree))).ok

    async def keep(self, tree: str, pack: IO[bytes]) -> None:
        store, ref = self.folders.store, f"refs/snapshots/{object_id(tree)}"
        output_of(await git(store, "unpack-objects", "-q", "--strict", stdin=pack), "store the snapshot")
        await asyncio.to_thread((store / f"{ref}.lock").unlink, missing_ok=True)
        output_of(await git(store, "update-ref", ref, tree), "store the snapshot")

    async def note_merge(self, base: str, tree: str) -> None:
        ref = f"refs/snapshots/merged-with-{object_id(base)}"
        await asyncio.to_thread((self.folders.store / f"{ref}.lock").unlink, missing_ok=True)
        output_of(await git(self.folders.store, "update-ref", ref, object_id(tree)), "store the merge")

    async def tracked(self, base: str) -> str:
        """Says which submodules and ignored files a snapshot has. After a merge, `base` is only one side."""
        ref = self.folders.store / f"refs/snapshots/merged-with-{object_id(base)}"
        try:
            return object_id((await asyncio.to_thread(ref.read_text)).strip())
        except FileNotFoundError:
            return base

    async def copy_to(self, other: "Store", tree: str) -> None:
        """Both stores borrow from the mirror, so only what the mirror lacks is copied."""
        packs = other.folders.store / "objects/pack/pack"
        arguments = ("pack-objects", "-q", "--revs", "--local", "--window=0", "--non-empty", str(packs))
        wanted = f"{object_id(tree)}\n".encode()
        output_of(await git(self.folders.store, *arguments, stdin=wanted), f"read the snapshot {tree[:12]}")

    async def changes(self, old: str, new: str) -> list[FileChange]:
        if old == new:
            return []
        listing = await git(
            self.folders.store, "diff-tree", "-r", "-z", "--raw", "--numstat", _tree(old), _tree(new)
        )
        return await asyncio.to_thread(parse_changes, output_of(listing, "compare the snapshots"))

    async def diff(self, old: str, new: str, limit: int, secrets: Secrets, paths: Sequence[str] = ()) -> str:
        if old == new:
            return ""
        only = (f":(literal){path}" for path in paths)
        arguments = ("diff-tree", "--patch", "--find-renames", _tree(old), _tree(new), "--", *only)
        process = await git(self.folders.store, *arguments, limit=limit + longest_secret(secrets))
        is_cut = process.stop is Stop.OUTPUT
        patch = process.stdout if is_cut else output_of(process, "compare the snapshots")
        return await asyncio.to_thread(
            excerpt, patch, limit, secrets, "\n[The diff is cut here.]\n", whole=not is_cut
        )


def _tree(commit_or_tree: str) -> str:
    return f"{object_id(commit_or_tree)}^{{tree}}"
