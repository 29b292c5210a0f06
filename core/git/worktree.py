"""Makes, snapshots, lists and searches a checkout, through git inside the sandbox."""

import asyncio
import os
import re
import shutil
import tempfile
import time
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from importlib.resources import files
from pathlib import Path

from pathspec import GitIgnoreSpec

from core.decoding import readable_name
from core.errors import FileError
from core.git.checkout_state import CheckoutState
from core.git.command import GIT_SECONDS, NO_CONFIG, ensure_git_folder, object_id, output_of
from core.git.linked_content import LinkedContent, Module, gather, survey
from core.git.mirror import Base
from core.git.snapshots import Store
from core.git.spares import FEWEST_FILES, Spare
from core.git.trees import checkout_size
from core.sandbox.folder import DRAFT_PREFIX, Folder, Parts
from core.sandbox.launcher import Launcher
from core.sandbox.layout import ensure_files
from core.sandbox.processes import Bounds, Process, in_thread, to_the_end

SEARCH_BOUNDS = Bounds(seconds=30, output=8_000_000, head=8_000_000)
CHECKOUT_SECONDS = 1800
LOW_DISK_GRACE_SECONDS = 3
PLENTY_OF_ROOM = 20_000_000_000
WORKING_ROOM = 20_000_000
_SCRIPT = files(__package__).joinpath("worktree.sh").read_text()


@dataclass
class Worktree:
    launcher: Launcher
    store: Store
    base: Base
    _snapshot_turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    @cached_property
    def state(self) -> CheckoutState:
        return CheckoutState(self.store.folders.state)

    @property
    def folder(self) -> Folder:
        """The checkout as commands see it."""
        return Folder(self.launcher.reach(self.store.folders.checkout))

    async def exclude(self, patterns: Iterable[str]) -> None:
        """Keeps what setup or the build made out of snapshots, and out of the agent's `git status`."""
        known = (await self.state.facts()).products
        if (products := tuple(sorted({*known, *patterns}))) != known:
            await self.state.note(products=products)
            listing = "".join(f"{line}\n" for line in products).encode()
            with suppress(FileError):
                await in_thread(self.folder.replace, (".git", "info", "exclude"), listing)

    async def create(self, tree: str, spare: Spare | None = None) -> None:
        """Fills a scratch folder and then renames it, so a checkout is whole or absent."""
        refs, linked = await asyncio.gather(
            self.store.mirror.known_refs(), gather(self.store, tree, [self.base.commit])
        )
        await self.state.start_checkout(linked.gaps)
        # Submodules and LFS files are more than the tree says.
        suits = linked.files >= FEWEST_FILES and not (linked.links or linked.has_lfs)
        await self._make_room(is_spared=bool(spare and suits and spare.saves_room))
        async with self._scratch() as scratch:
            held = await self._start_from(spare, scratch) if spare and suits else None
            if not held == tree == self.base.commit:
                arguments = ("refill" if held else "fill", tree, self.base.commit)
                process = await self._call(scratch, self._writing_bounds(CHECKOUT_SECONDS), *arguments)
                output_of(process, "make the checkout")
            await self._fill_modules(scratch, self.launcher.as_seen(scratch), linked)
            # A cancellation must not start removing the scratch folder while it is being renamed.
            await to_the_end(asyncio.create_task(asyncio.to_thread(self._hand_over, scratch, refs)))

    async def snapshot(self) -> str:
        base = await survey(self.store.folders.store, await self.store.tracked(self.base.commit))
        arguments = ("snapshot", str(self.launcher.visible.checkout), base.tree, str(len(base.links)))
        async with self._snapshot_turn, self._scratch() as scratch:
            await asyncio.to_thread(_copy_if_there, self.store.index, scratch / ".git/index")
            process = await self._call(scratch, self._writing_bounds(GIT_SECONDS), *arguments)
            tree = object_id(output_of(process, "take a snapshot").decode(errors="replace").strip())
            if tree != base.tree:
                with await asyncio.to_thread(Folder(scratch).open, ("pack",)) as pack:
                    await self.store.keep(tree, pack)
            await asyncio.to_thread(self._keep_index, scratch)
        return tree

    async def restore(self, tree: str) -> None:
        await self.snapshot()
        # A tree that took in the branch's newer commits points to their LFS content.
        newest = (await self.store.mirror.refs()).get(f"refs/heads/{self.base.branch}", self.base.commit)
        linked = await gather(self.store, tree, [self.base.commit, newest])
        async with self._snapshot_turn, self._scratch() as scratch:
            await asyncio.to_thread(shutil.copy2, self.store.index, scratch / ".git/index")
            arguments = ("restore", str(self.launcher.visible.checkout), object_id(tree))
            process = await self._call(scratch, self._writing_bounds(GIT_SECONDS), *arguments, writes=True)
            output_of(process, "restore the files")
            await self._fill_modules(scratch, self.launcher.visible.checkout, linked, writes=True)

    async def is_lfs(self, path: str) -> bool:
        return bool(await self._names("lfs_rule", path))

    async def unpushable(self) -> list[str]:
        """Changes inside submodules, and LFS files whose content the repository's server doesn't have."""
        tree = await self.snapshot()
        linked = await gather(self.store, tree, [self.base.commit])
        before = await survey(self.store.folders.store, await self.store.tracked(self.base.commit))
        fetched = {module.path for module in linked.modules}
        found = [
            path for path, at in linked.links.items() if path not in fetched and before.links.get(path) != at
        ]
        for module in linked.modules:
            found += [
                f"{module.path}/{name}" for name in await self._names("module_edits", *self._about(module))
            ]
        products = GitIgnoreSpec.from_lines((await self.state.facts()).products)
        found = [path for path in found if not products.match_file(path)]
        if linked.has_lfs:
            changed = {change.path for change in await self.store.changes(self.base.commit, tree)}
            found += changed.intersection(await self._names("lfs_edits", tree))
        return sorted(found)

    async def list_files(self, root: Path, folder: Parts, patterns: Sequence[str]) -> Process:
        """Prints the files below `folder` that match, from `root`, each ending in NUL."""
        pathspecs = (f":(glob){pattern}" for pattern in patterns)
        async with self._scratch() as scratch:
            return await self._call(scratch, SEARCH_BOUNDS, "list", *_root_and_path(root, folder), *pathspecs)

    async def search(self, root: Path, path: Parts, pattern: str) -> Process:
        """Prints "path NUL number NUL line" for each match."""
        async with self._scratch() as scratch:
            return await self._call(scratch, SEARCH_BOUNDS, "search", *_root_and_path(root, path), pattern)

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

    async def _fill_modules(
        self, scratch: Path, root: Path, linked: LinkedContent, *, writes: bool = False
    ) -> None:
        products = (await self.state.facts()).products if linked.modules else ()
        for module in linked.modules:
            inside = exclude_pattern(tuple(module.path.split("/")))
            kept = (
                f"--exclude={each.removeprefix(inside)}" for each in products if each.startswith(f"{inside}/")
            )
            arguments = ("fill_module", str(root), *self._about(module), *kept)
            process = await self._call(
                scratch, self._writing_bounds(CHECKOUT_SECONDS), *arguments, writes=writes
            )
            output_of(process, f"check out the submodule {readable_name(module.path)}")

    def _about(self, module: Module) -> tuple[str, str, str]:
        return module.path, str(self.launcher.visible.upstream / module.objects), module.commit

    async def _names(self, function: str, *arguments: str) -> list[str]:
        checkout = str(self.launcher.visible.checkout)
        async with self._scratch() as scratch:
            process = await self._call(scratch, Bounds(GIT_SECONDS), function, checkout, *arguments)
        return [readable_name(name) for name in output_of(process, "look at the files").split(b"\0")[:-1]]

    def _writing_bounds(self, seconds: float) -> Bounds:
        """Under the disk's floor a small job may still finish; a large one may not take the rest."""
        grace = time.monotonic() + LOW_DISK_GRACE_SECONDS
        return Bounds(
            seconds, disk_is_low=lambda: time.monotonic() > grace and self.launcher.host.disk.is_low()
        )

    async def _call(self, scratch: Path, bounds: Bounds, *arguments: str, writes: bool = False) -> Process:
        argv = ["/bin/sh", "-c", _SCRIPT, "worktree", *arguments]
        return await self.launcher.chore(argv, NO_CONFIG, scratch, bounds, writes=writes)

    @asynccontextmanager
    async def _scratch(self) -> AsyncIterator[Path]:
        scratch = await asyncio.to_thread(self._make_scratch)
        yield scratch
        # After a failure it goes with the run's folder: a large one would hold up a cancellation.
        await asyncio.to_thread(shutil.rmtree, scratch, ignore_errors=True)

    def _make_scratch(self) -> Path:
        return self._give_git_folder(Path(tempfile.mkdtemp(dir=self.launcher.run_folder)))

    async def _make_room(self, *, is_spared: bool) -> None:
        if not (disk := self.launcher.host.disk).has_room(PLENTY_OF_ROOM):
            size = 0 if is_spared else await checkout_size(self.store.folders.store, self.base.commit)
            await disk.make_room(size + WORKING_ROOM)

    async def _start_from(self, spare: Spare, scratch: Path) -> str | None:
        """The commit whose files `scratch` then has, if any."""
        await in_thread(shutil.rmtree, scratch / ".git")
        taken = await in_thread(spare.take, self.base, scratch)
        held = taken or await spare.clone_into(scratch)
        await in_thread(self._give_git_folder, scratch)
        if held and not taken:
            output_of(await self._call(scratch, Bounds(CHECKOUT_SECONDS), "refresh"), "make the checkout")
        return held

    def _give_git_folder(self, scratch: Path) -> Path:
        borrows = os.path.relpath(self.store.folders.store / "objects", scratch / ".git/objects")
        ensure_git_folder(scratch / ".git", self.base.commit, borrows=borrows, branch=self.base.branch)
        ensure_files(
            scratch / ".git", {"info/exclude": "\n".join([f"{DRAFT_PREFIX}*", *self.state.read().products])}
        )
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


def exclude_pattern(parts: Parts) -> str:
    """One line that matches this path. What a line can't hold is matched by ?."""
    escaped = re.sub(r"([\\*?\[ ])", r"\\\1", "/".join(parts))
    return "/" + re.sub("[\r\n\ud800-\udfff]", "?", escaped)


def _root_and_path(root: Path, parts: Parts) -> tuple[str, str]:
    return str(root), "/".join(parts) or "."


def _copy_if_there(source: Path, target: Path) -> None:
    # With its time: git compares it with the files' to spot an edit made in the same instant.
    with suppress(FileNotFoundError):
        shutil.copy2(source, target)
