"""Makes, snapshots and restores a checkout, through git inside the sandbox."""

import asyncio
import os
import re
import shutil
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from pathspec import GitIgnoreSpec

from core.decoding import readable_name
from core.errors import FileError, WorkspaceError
from core.git.agent_git import AgentGit, move_head, spare_branch
from core.git.change import Change
from core.git.checkout_state import CheckoutState
from core.git.command import object_id, output_of
from core.git.commits import Graph
from core.git.linked_content import LinkedContent, Module, gather, survey
from core.git.measuring import CheckoutSnapshot
from core.git.mirror import Base
from core.git.origin import add_origin
from core.git.sandboxed_git import SandboxedGit, exclude_pattern, script
from core.git.snapshots import Store
from core.git.spare_checkout import FEWEST_FILES, SpareCheckout
from core.git.staging import Stager
from core.git.trees import checkout_size, entries
from core.sandbox.folder import Folder
from core.sandbox.launcher import Launcher
from core.sandbox.layout import ensure_files
from core.sandbox.processes import in_thread, to_the_end

CHECKOUT_SECONDS = 1800
PLENTY_OF_ROOM = 20_000_000_000
WORKING_ROOM = 20_000_000
LARGEST_EXCLUDES = 1_000_000
_SCRIPT = script("worktree.sh")


@dataclass
class Worktree:
    launcher: Launcher
    store: Store
    last: Change
    """As last measured. It stands in for the checkout's own .git if that is gone."""
    _snapshot_turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def base(self) -> Base:
        return self.last.base

    @cached_property
    def state(self) -> CheckoutState:
        return CheckoutState(self.store.folders.state)

    @property
    def folder(self) -> Folder:
        """The checkout as commands see it."""
        return Folder(self.launcher.reach(self.store.folders.checkout))

    @property
    def stager(self) -> Stager:
        return Stager(self.launcher, self.store, self.last)

    @property
    def _git(self) -> SandboxedGit:
        return SandboxedGit(self.launcher, _SCRIPT, self.base.commit)

    async def exclude(self, patterns: Iterable[str]) -> None:
        """Keeps what setup or the build made out of snapshots, and out of the agent's `git status`."""
        known = (await self.state.facts()).products
        if added := sorted(set(patterns) - set(known)):
            await self.state.note(products=tuple(sorted({*known, *added})))
            parts, earlier = (".git", "info", "exclude"), b""
            with suppress(FileError):
                earlier = await in_thread(self.folder.read, parts, LARGEST_EXCLUDES)
            with suppress(FileError):
                await in_thread(self.folder.replace, parts, earlier + "\n".join(["", *added, ""]).encode())

    async def create(self, spare: SpareCheckout | None = None) -> None:
        """Fills a scratch folder and then renames it, so a checkout is whole or absent."""
        change = self.last.but(tree=self.last.files)
        refs, linked = await asyncio.gather(self.store.mirror.known_refs(), self._gather(change))
        await self.state.start_checkout(linked.gaps)
        # Submodules and LFS files are more than the tree says.
        suits = linked.files >= FEWEST_FILES and not (linked.links or linked.has_lfs)
        await self._make_room(is_spared=bool(spare and suits and spare.saves_room))
        async with self._git.scratch() as scratch:
            held = await self._start_from(spare, scratch) if spare and suits else None
            if not held == change.tree == change.head == self.base.commit:
                arguments = ("refill" if held else "fill", *self._filling(change, None))
                process = await self._git.run(scratch, *arguments, bounds=self._git.bounds(CHECKOUT_SECONDS))
                output_of(process, "make the checkout")
            await self._fill_modules(scratch, self.launcher.as_seen(scratch), linked.modules)
            # A cancellation must not start removing the scratch folder while it is being renamed.
            await to_the_end(asyncio.create_task(asyncio.to_thread(self._hand_over, scratch, refs)))

    async def snapshot(self) -> str:
        return (await self.look()).tree

    async def look(self, watched: Collection[str] = ()) -> CheckoutSnapshot:
        """The files and commits go to the store. Of ignored files, only the `watched` are named."""
        async with self._snapshot_turn:
            return await self.stager.stage(await self._store_commits(), watched)

    async def restore(self, tree: str) -> None:
        """Only the files, and which of them are tracked. HEAD stays."""
        now = await self.look()
        position = now.own.position
        change = self.last.but(tree=tree, head=position.head or self.last.head)
        await self._put(
            now.own, now.tree, change, tree if position.unfinished else change.head, ends_merge=False
        )

    async def move_to(
        self,
        change: Change,
        staged: str | None = None,
        seen_at_origin: Mapping[str, str] | None = None,
        found: str | None = None,
    ) -> None:
        """The files, and HEAD too. It can be done again after a crash."""
        async with self._snapshot_turn:
            own = await self._store_commits()
            found = found or (await self.stager.stage(own, ())).tree
        await self._put(own, found, change, staged, ends_merge=True)
        await in_thread(move_head, self.folder, change, seen_at_origin or {})
        self.last = change

    async def refresh_index(self) -> None:
        """It only saves time, so a failure is none."""
        async with self._snapshot_turn, self._git.scratch() as scratch:
            await self._git.run(scratch, "refresh_index", self._git.checkout, writes=True)

    async def spare_branch(self, target: Change) -> str | None:
        return await in_thread(spare_branch, self.folder, target)

    async def stage_merged_files(self) -> None:
        """Checkouts of format 0001 kept which files a merge had left tracked in a ref, not in their index."""
        for ref in self.store.folders.store.glob("refs/snapshots/merged-with-*"):
            if ref.name.endswith(self.last.head):
                now = await self.look()
                await self._put(now.own, self.last.tree, self.last, None, ends_merge=False)
            await asyncio.to_thread(ref.rename, ref.with_name(ref.name.replace("merged-with", "merge")))

    async def module_edits(self, change: Change) -> list[str]:
        """What was changed inside submodules, and those that point where nobody could fetch them."""
        linked, store = await self._gather(change), self.store.folders.store
        known = [(await survey(store, commit)).links for commit in change.upstream]
        fetched = {module.path for module in linked.modules}
        found = [
            path
            for path, commit in linked.links.items()
            if path not in fetched and all(links.get(path) != commit for links in known)
        ]
        for module in linked.modules:
            found += await self._edits_in(module)
        return sorted(found)

    def remove_stale_locks(self) -> None:
        """Nothing runs between runs, so these are from a git that was killed."""
        for name in (
            "index",
            "HEAD",
            "config",
            "packed-refs",
            "refs/stash",
            f"refs/heads/{self.last.branch}",
        ):
            with suppress(FileError):
                Folder(self.store.folders.checkout).remove((".git", *f"{name}.lock".split("/")))

    async def _store_commits(self) -> AgentGit:
        own = await self.stager.store_commits()
        if (head := own.position.head) and head != self.last.head:
            await self._follow_modules(await survey(self.store.folders.store, head))
        return own

    async def _put(
        self, own: AgentGit, found: str, change: Change, staged: str | None, *, ends_merge: bool
    ) -> None:
        linked, checkout = await self._gather(change), self.launcher.visible.checkout
        arguments = (
            "restore",
            str(checkout),
            found,
            *self._filling(change, staged),
            *["ends"] * ends_merge,
        )
        async with self._snapshot_turn, self._git.scratch(own) as scratch:
            process = await self._git.run(scratch, *arguments, writes=True)
            output_of(process, "restore the files")
            await self._fill_modules(scratch, checkout, linked.modules, writes=True)

    def _filling(self, change: Change, staged: str | None) -> list[str]:
        staged = staged or (change.tree if change.merging else change.head)
        commits = " ".join(map(object_id, (change.head, *change.merging)))
        return [object_id(change.tree), object_id(staged), commits, change.base.commit]

    async def _gather(self, change: Change) -> LinkedContent:
        commits = [change.base.commit]
        if others := [commit for commit in change.upstream if commit != change.base.commit]:
            commits += await Graph(self.store.mirror.path).present(others)
        return await gather(self.store, change.tree, commits)

    async def _follow_modules(self, head: LinkedContent) -> None:
        """Git doesn't know that these plain folders are submodules, so it leaves them as HEAD moves."""
        before = await survey(self.store.folders.store, self.last.head)
        if not (moved := {path for path, _ in before.links.items() ^ head.links.items()}):
            return
        old, new = [
            [m for m in (await self._gather(self.last.but(tree=tree))).modules if _is_in(m.path, moved)]
            for tree in (before.tree, head.tree)
        ]
        with suppress(WorkspaceError):
            if not any([await self._edits_in(module) for module in old]):
                nothing = await Graph(self.store.folders.store).empty_tree()
                gone = [replace(m, commit=nothing) for m in old if m.path in moved - head.links.keys()]
                tracked = [entry.path for entry in await entries(self.store.folders.store, head.tree)]
                gone = [m for m in gone if not any(_is_in(path, [m.path]) for path in tracked)]
                async with self._git.scratch() as scratch:
                    await self._fill_modules(scratch, self.launcher.visible.checkout, gone + new, writes=True)

    async def _edits_in(self, module: Module) -> list[str]:
        arguments = ("module_edits", self._git.checkout, *self._about(module))
        async with self._git.scratch() as scratch:
            process = await self._git.run(scratch, *arguments)
        names = output_of(process, "look at the files").split(b"\0")[:-1]
        products = GitIgnoreSpec.from_lines((await self.state.facts()).products)
        return list(products.match_files([f"{module.path}/{readable_name(n)}" for n in names], negate=True))

    async def _fill_modules(
        self, scratch: Path, root: Path, modules: Sequence[Module], *, writes: bool = False
    ) -> None:
        products = (await self.state.facts()).products if modules else ()
        for module in modules:
            inside = exclude_pattern(tuple(module.path.split("/")))
            kept = (
                f"--exclude={each.removeprefix(inside)}" for each in products if each.startswith(f"{inside}/")
            )
            arguments = ("fill_module", str(root), *self._about(module), *kept)
            process = await self._git.run(
                scratch, *arguments, bounds=self._git.bounds(CHECKOUT_SECONDS), writes=writes
            )
            output_of(process, f"check out the submodule {readable_name(module.path)}")

    def _about(self, module: Module) -> tuple[str, str, str]:
        return module.path, str(self.launcher.visible.upstream / module.objects), module.commit

    async def _make_room(self, *, is_spared: bool) -> None:
        if not (disk := self.launcher.host.disk).has_room(PLENTY_OF_ROOM):
            size = 0 if is_spared else await checkout_size(self.store.folders.store, self.base.commit)
            await disk.make_room(size + WORKING_ROOM)

    async def _start_from(self, spare: SpareCheckout, scratch: Path) -> str | None:
        """The commit whose files `scratch` then has, if any."""
        await in_thread(shutil.rmtree, scratch / ".git")
        taken = await in_thread(spare.take, self.base, scratch)
        held = taken or await spare.clone_into(scratch)
        await in_thread(self._git.give_git_folder, scratch)
        if held and not taken:
            output_of(
                await self._git.run(scratch, "refresh", bounds=self._git.bounds(CHECKOUT_SECONDS)),
                "make the checkout",
            )
        return held

    def _hand_over(self, scratch: Path, refs: Mapping[str, str]) -> None:
        folders, own = self.store.folders, scratch / ".git"
        branch, tracks = self.last.branch, self.last.base.branch
        if f"refs/heads/{branch}" in refs:
            tracks = branch or tracks
        add_origin(own, self.store.mirror.default_branch, branch, tracks)
        names = {re.sub("^refs/heads/", "refs/remotes/origin/", ref): at for ref, at in refs.items()}
        packed = "".join(f"{commit} {name}\n" for name, commit in sorted(names.items()))
        borrows = os.path.relpath(folders.upstream, folders.checkout / ".git/objects")
        ensure_files(own, {"packed-refs": packed, "objects/info/alternates": f"{borrows}\n"})
        move_head(Folder(scratch), self.last, {})
        scratch.rename(folders.checkout)


def _is_in(path: str, folders: Iterable[str]) -> bool:
    return any(f"{path}/".startswith(f"{folder}/") for folder in folders)
