"""Makes, snapshots, lists and searches a checkout, through git inside the sandbox."""

import asyncio
import os
import re
import shutil
import tempfile
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path

from core.workspace.errors import FileError
from core.workspace.files import Place
from core.workspace.folder import Folder
from core.workspace.git import GIT_SECONDS, ensure_files, ensure_git_folder, object_id, output_of
from core.workspace.launcher import Launcher
from core.workspace.mirror import Base
from core.workspace.processes import Bounds, Process, to_the_end
from core.workspace.store import Store

SEARCH_BOUNDS = Bounds(seconds=30, output=8_000_000, head=8_000_000)
CHECKOUT_SECONDS = 1800
LOW_DISK_GRACE_SECONDS = 3
_SCRIPT = files(__package__).joinpath("worktree.sh").read_text()


@dataclass(frozen=True)
class Worktree:
    launcher: Launcher
    store: Store
    base: Base
    _snapshot_turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def create(self, tree: str) -> None:
        """Fills a scratch folder and then renames it, so a checkout is whole or absent."""
        refs = await self.store.mirror.refs()
        async with self._scratch() as scratch:
            bounds = self._writing_bounds(CHECKOUT_SECONDS)
            output_of(await self._call(scratch, bounds, "fill", tree, self.base.commit), "make the checkout")
            # A cancellation must not start removing the scratch folder while it is being renamed.
            await to_the_end(asyncio.create_task(asyncio.to_thread(self._hand_over, scratch, refs)))

    async def snapshot(self) -> str:
        checkout = str(self.launcher.visible.checkout)
        async with self._snapshot_turn, self._scratch() as scratch:
            await asyncio.to_thread(_copy_if_there, self.store.index, scratch / ".git/index")
            process = await self._call(
                scratch, self._writing_bounds(GIT_SECONDS), "snapshot", checkout, self.base.commit
            )
            tree = object_id(output_of(process, "take a snapshot").decode(errors="replace").strip())
            with await asyncio.to_thread(Folder(scratch).open, ("pack",)) as pack:
                await self.store.keep(tree, pack)
            await asyncio.to_thread(self._keep_index, scratch)
        return tree

    async def restore(self, tree: str) -> None:
        await self.snapshot()
        async with self._snapshot_turn, self._scratch() as scratch:
            await asyncio.to_thread(shutil.copy2, self.store.index, scratch / ".git/index")
            arguments = ("restore", str(self.launcher.visible.checkout), object_id(tree))
            process = await self._call(scratch, self._writing_bounds(GIT_SECONDS), *arguments, writes=True)
            output_of(process, "restore the files")

    async def list_files(self, folder: Place, patterns: Sequence[str]) -> Process:
        """Prints the files below `folder` that match, from its area's root, each ending in NUL."""
        pathspecs = (f":(glob){pattern}" for pattern in patterns)
        async with self._scratch() as scratch:
            return await self._call(scratch, SEARCH_BOUNDS, "list", *_root_and_path(folder), *pathspecs)

    async def search(self, place: Place, pattern: str) -> Process:
        """Prints "path NUL number NUL line" for each match."""
        async with self._scratch() as scratch:
            return await self._call(scratch, SEARCH_BOUNDS, "search", *_root_and_path(place), pattern)

    def remove_stale_locks(self) -> None:
        """Nothing runs between runs, so these are from a git that was killed."""
        for name in (
            "index",
            "HEAD",
            "config",
            "packed-refs",
            "refs/stash",
            f"refs/heads/{self.base.branch}",
        ):
            with suppress(FileError):
                Folder(self.store.folders.checkout).remove((".git", *f"{name}.lock".split("/")))

    def _writing_bounds(self, seconds: float) -> Bounds:
        """Under the disk's floor a small job may still finish; a large one may not take the rest."""
        grace = time.monotonic() + LOW_DISK_GRACE_SECONDS
        return Bounds(
            seconds, disk_is_low=lambda: time.monotonic() > grace and self.launcher.host.disk_is_low()
        )

    async def _call(self, scratch: Path, bounds: Bounds, *arguments: str, writes: bool = False) -> Process:
        argv = ["/bin/sh", "-c", _SCRIPT, "worktree", *arguments]
        return await self.launcher.chore(argv, scratch, bounds, writes=writes)

    @asynccontextmanager
    async def _scratch(self) -> AsyncIterator[Path]:
        scratch = await asyncio.to_thread(self._make_scratch)
        yield scratch
        # After a failure it goes with the run's folder: a large one would hold up a cancellation.
        await asyncio.to_thread(shutil.rmtree, scratch, ignore_errors=True)

    def _make_scratch(self) -> Path:
        scratch = Path(tempfile.mkdtemp(dir=self.launcher.run_folder))
        borrows = os.path.relpath(self.store.folders.store / "objects", scratch / ".git/objects")
        ensure_git_folder(scratch / ".git", self.base.commit, borrows=borrows, branch=self.base.branch)
        return scratch

    def _hand_over(self, scratch: Path, refs: Mapping[str, str]) -> None:
        folders, own = self.store.folders, scratch / ".git"
        names = {re.sub("^refs/heads/", "refs/remotes/origin/", ref): at for ref, at in refs.items()}
        names[f"refs/heads/{self.base.branch}"] = self.base.commit
        packed = "".join(f"{commit} {name}\n" for name, commit in sorted(names.items()))
        borrows = os.path.relpath(folders.upstream, folders.checkout / ".git/objects")
        ensure_files(own, {"packed-refs": packed, "objects/info/alternates": f"{borrows}\n"})
        _copy_if_there(self.store.mirror.path / "shallow", own / "shallow")
        shutil.copy2(own / "index", self.store.index)
        scratch.rename(folders.checkout)

    def _keep_index(self, scratch: Path) -> None:
        Folder(scratch).open((".git", "index")).close()  # Refuses anything but a regular file.
        (scratch / ".git/index").replace(self.store.index)


def _root_and_path(place: Place) -> tuple[str, str]:
    return str(place.area.visible), "/".join(place.parts) or "."


def _copy_if_there(source: Path, target: Path) -> None:
    # With its time: git compares it with the files' to spot an edit made in the same instant.
    with suppress(FileNotFoundError):
        shutil.copy2(source, target)
