"""Makes, snapshots and restores a checkout, through git inside the sandbox."""

import asyncio
import os
import re
import shutil
import tempfile
import time
from collections.abc import AsyncIterator, Collection, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.resources import files
from pathlib import Path

from pathspec import GitIgnoreSpec

from core.decoding import readable, readable_name
from core.errors import FileError, WorkspaceError
from core.git.agent_git import AgentGit, Position, move_head, read_agent_git
from core.git.change import Change, LeftOut, Why
from core.git.checkout_state import CheckoutState
from core.git.command import GIT_SECONDS, NO_CONFIG, ensure_git_folder, git, object_id, output_of
from core.git.commits import Graph
from core.git.linked_content import LinkedContent, Module, gather, survey
from core.git.measuring import Sighting
from core.git.mirror import Base
from core.git.origin import add_origin
from core.git.snapshots import Store
from core.git.spares import FEWEST_FILES, Spare
from core.git.tree_editing import Blob, changed_blobs, edit_tree
from core.git.trees import checkout_size, entries
from core.sandbox.folder import DRAFT_PREFIX, Folder, Parts
from core.sandbox.launcher import Launcher
from core.sandbox.layout import ensure_files
from core.sandbox.processes import LARGEST_LISTING, Bounds, Process, in_thread, to_the_end

CHECKOUT_SECONDS = 1800
LOW_DISK_GRACE_SECONDS = 3
PLENTY_OF_ROOM = 20_000_000_000
WORKING_ROOM = 20_000_000
LARGEST_EXCLUDES = 1_000_000
RUNNABLE_FILTERS = ("unspecified", "unset", "set", "lfs")
_SCRIPT = files(__package__).joinpath("worktree.sh").read_text()
_UNMERGED = re.compile(rb"^:[^\t]* U\t", re.MULTILINE)
_UNREADABLE = re.compile(
    r"^warning: could not open directory '(.*)': |^(.*): Permission denied$", re.MULTILINE
)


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

    async def create(self, spare: Spare | None = None) -> None:
        """Fills a scratch folder and then renames it, so a checkout is whole or absent."""
        change = self.last.but(tree=self.last.files)
        refs, linked = await asyncio.gather(self.store.mirror.known_refs(), self._gather(change))
        await self.state.start_checkout(linked.gaps)
        # Submodules and LFS files are more than the tree says.
        suits = linked.files >= FEWEST_FILES and not (linked.links or linked.has_lfs)
        await self._make_room(is_spared=bool(spare and suits and spare.saves_room))
        async with self._scratch() as scratch:
            held = await self._start_from(spare, scratch) if spare and suits else None
            if not held == change.tree == change.head == self.base.commit:
                arguments = ("refill" if held else "fill", *self._filling(change, None))
                process = await self._call(scratch, self._writing_bounds(CHECKOUT_SECONDS), *arguments)
                output_of(process, "make the checkout")
            await self._fill_modules(scratch, self.launcher.as_seen(scratch), linked.modules)
            # A cancellation must not start removing the scratch folder while it is being renamed.
            await to_the_end(asyncio.create_task(asyncio.to_thread(self._hand_over, scratch, refs)))

    async def snapshot(self) -> str:
        return (await self.look()).tree

    async def look(self, watched: Collection[str] = ()) -> Sighting:
        """The files and commits go to the store. Of ignored files, only the `watched` are named."""
        async with self._snapshot_turn:
            own = await self._with_commits_stored(await self._agent_git())
            head = await survey(self.store.folders.store, own.position.head or self.last.tree)
            if own.position.head not in (None, self.last.head):
                await self._follow_modules(head)
            async with self._scratch(own, watched) as scratch:
                checkout, last = self.launcher.visible.checkout, self.last.tree
                arguments = ("snapshot", str(checkout), head.tree if own.position.head else "", last)
                bounds = self._writing_bounds(GIT_SECONDS)
                process = await self._call(scratch, bounds, *arguments, has_modules=bool(head.links))
                output_of(process, "take a snapshot")
                lists = await asyncio.to_thread(_Lists.read, Folder(scratch))
                if lists.tree != head.tree:
                    await self._keep(scratch, [lists.tree])
        unwanted = await self._unwanted(head.tree, lists, own)
        unreadable = ("".join(found) for found in _UNREADABLE.findall(process.stderr))
        left_out = [
            *(LeftOut(why=Why.IGNORED, name=readable_name(path)) for path in lists.ignored),
            *(LeftOut(why=Why.FILTERED, name=readable_name(p)) for p in unwanted if p in lists.filtered),
            *(LeftOut(why=Why.UNADDABLE, name=readable_name(p)) for p in (*lists.unadded, *unreadable)),
            *(LeftOut(why=Why.WORKTREE, name=self._shown(path)) for path in own.worktrees),
            *[LeftOut(why=Why.INDEX)] * bool(lists.had_no_index and own.position.head),
        ]
        tree = await edit_tree(self.store, lists.tree, unwanted)
        return Sighting(tree, own, lists.has_unmerged, tuple(dict.fromkeys(left_out)), lists.tree)

    async def try_adding(self, paths: Collection[str]) -> list[LeftOut]:
        """Which of these files a snapshot would leave out. It looks at no others."""
        async with self._scratch(await self._agent_git(), paths) as scratch:
            checkout = str(self.launcher.visible.checkout)
            process = await self._call(scratch, self._writing_bounds(GIT_SECONDS), "try_adding", checkout)
            output_of(process, "look at the files")
            lists = await asyncio.to_thread(_Lists.read, Folder(scratch))
        reasons = dict.fromkeys((path for path in paths if path not in lists.added), Why.UNADDABLE)
        reasons |= dict.fromkeys(lists.filtered, Why.FILTERED) | dict.fromkeys(lists.ignored, Why.IGNORED)
        return [LeftOut(why=why, name=readable_name(path)) for path, why in reasons.items()]

    async def attributes(self, paths: Collection[str], name: str) -> dict[str, str]:
        if not paths:
            return {}
        async with self._scratch(watched=paths) as scratch:
            checkout = str(self.launcher.visible.checkout)
            process = await self._call(scratch, Bounds(GIT_SECONDS), "attributes", checkout, name)
        return _values(output_of(process, "read .gitattributes"))

    async def restore(self, tree: str) -> None:
        """Only the files, and which of them are tracked. HEAD stays."""
        now = await self.look()
        position = now.own.position
        change = self.last.but(tree=tree, head=position.head or self.last.head)
        await self._put(now, change, tree if position.unfinished else change.head, ends_merge=False)

    async def move_to(
        self, change: Change, staged: str | None = None, seen_at_origin: Mapping[str, str] | None = None
    ) -> None:
        """The files, and HEAD too. It can be done again after a crash."""
        await self._put(await self.look(), change, staged, ends_merge=True)
        await in_thread(move_head, self.folder, change, seen_at_origin or {})
        self.last = change

    async def stage_merged_files(self) -> None:
        """Checkouts of format 0001 kept which files a merge had left tracked in a ref, not in their index."""
        for ref in self.store.folders.store.glob("refs/snapshots/merged-with-*"):
            if ref.name.endswith(self.last.head):
                now = await self.look()
                await self._put(replace(now, tree=self.last.tree), self.last, None, ends_merge=False)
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

    async def _agent_git(self) -> AgentGit:
        return await read_agent_git(self.folder, self.store.folders, self.launcher.visible)

    async def _with_commits_stored(self, own: AgentGit) -> AgentGit:
        """A HEAD whose commits can't be had counts as none."""
        tips = {own.position.head, *own.position.merging} - {self.last.head, *self.last.merging}
        graph = Graph(self.store.folders.store)
        if not (wanted := [tip for tip in tips if tip]):
            return own
        if lacking := sorted(set(wanted) - await graph.present(wanted)):
            known = {self.last.head, self.base.commit, *(await self.store.mirror.known_refs()).values()}
            async with self._scratch() as scratch:
                await asyncio.to_thread((scratch / "known").write_text, "".join(f"^{k}\n" for k in known))
                arguments = ("pack_commits", str(self.launcher.visible.checkout), *lacking)
                if (process := await self._call(scratch, self._writing_bounds(GIT_SECONDS), *arguments)).stop:
                    output_of(process, "store the commits")
                with suppress(WorkspaceError):
                    await self._keep(scratch, lacking)
        are_commits = await git(graph.folder, "rev-parse", *(f"{tip}^{{commit}}" for tip in wanted))
        return own if readable(are_commits.stdout).split() == wanted else replace(own, position=Position())

    async def _keep(self, scratch: Path, tips: Sequence[str]) -> None:
        with await asyncio.to_thread(Folder(scratch).open, ("pack",)) as pack:
            await self.store.keep(tips, pack)

    async def _unwanted(self, head: str, lists: "_Lists", own: AgentGit) -> dict[str, Blob | None]:
        """What HEAD has in place of the files that a filter should have changed, and of staged worktrees."""
        if not (paths := {*lists.filtered, *map(self._shown, own.worktrees)}):
            return {}
        changed = await changed_blobs(self.store, head, lists.tree)
        versions = {path: (old, new) for path, (old, new) in changed.items() if path in paths and new}
        # What the origin has, such as a file from another branch, has been through its filter.
        upstream = await Graph(self.store.mirror.path).present(new.id for _, new in versions.values())
        return {
            path: old
            for path, (old, new) in versions.items()
            if new.id not in upstream or path not in lists.filtered
        }

    async def _put(self, now: Sighting, change: Change, staged: str | None, *, ends_merge: bool) -> None:
        linked, checkout = await self._gather(change), self.launcher.visible.checkout
        arguments = (
            "restore",
            str(checkout),
            now.tree,
            *self._filling(change, staged),
            *["ends"] * ends_merge,
        )
        async with self._snapshot_turn, self._scratch(now.own) as scratch:
            process = await self._call(scratch, self._writing_bounds(GIT_SECONDS), *arguments, writes=True)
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
                async with self._scratch() as scratch:
                    await self._fill_modules(scratch, self.launcher.visible.checkout, gone + new, writes=True)

    async def _edits_in(self, module: Module) -> list[str]:
        arguments = ("module_edits", str(self.launcher.visible.checkout), *self._about(module))
        async with self._scratch() as scratch:
            process = await self._call(scratch, Bounds(GIT_SECONDS), *arguments)
        names = output_of(process, "look at the files").split(b"\0")[:-1]
        products = GitIgnoreSpec.from_lines((await self.state.facts()).products)
        return list(products.match_files([f"{module.path}/{readable_name(n)}" for n in names], negate=True))

    def _shown(self, path: Path) -> str:
        return str(path).removeprefix(f"{self.launcher.visible.checkout}/")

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
            process = await self._call(
                scratch, self._writing_bounds(CHECKOUT_SECONDS), *arguments, writes=writes
            )
            output_of(process, f"check out the submodule {readable_name(module.path)}")

    def _about(self, module: Module) -> tuple[str, str, str]:
        return module.path, str(self.launcher.visible.upstream / module.objects), module.commit

    def _writing_bounds(self, seconds: float) -> Bounds:
        """Under the disk's floor a small job may still finish; a large one may not take the rest."""
        grace = time.monotonic() + LOW_DISK_GRACE_SECONDS
        return Bounds(
            seconds, disk_is_low=lambda: time.monotonic() > grace and self.launcher.host.disk.is_low()
        )

    async def _call(
        self, scratch: Path, bounds: Bounds, *arguments: str, writes: bool = False, has_modules: bool = False
    ) -> Process:
        argv, visible = ["/bin/sh", "-c", _SCRIPT, "worktree", *arguments], self.launcher.visible
        env = {"STORE": str(visible.store / "objects"), "UPSTREAM": str(visible.upstream), "LC_ALL": "C"}
        env |= {"HAS_SUBMODULES": "yes" * has_modules, **NO_CONFIG}
        return await self.launcher.chore(argv, env, scratch, bounds, writes=writes)

    @asynccontextmanager
    async def _scratch(
        self, own: AgentGit | None = None, watched: Collection[str] = ()
    ) -> AsyncIterator[Path]:
        scratch = await asyncio.to_thread(self._make_scratch, own, watched)
        yield scratch
        # After a failure it goes with the run's folder: a large one would hold up a cancellation.
        await asyncio.to_thread(shutil.rmtree, scratch, ignore_errors=True)

    def _make_scratch(self, own: AgentGit | None, watched: Collection[str]) -> Path:
        scratch = self._give_git_folder(Path(tempfile.mkdtemp(dir=self.launcher.run_folder)))
        if watched:
            (scratch / "watched").write_bytes(b"".join(os.fsencode(path) + b"\0" for path in watched))
        if own:
            inside = (path for path in own.worktrees if path.is_relative_to(self.launcher.visible.checkout))
            patterns = [exclude_pattern(Path(self._shown(path)).parts) for path in inside]
            excludes = scratch / ".git/info/exclude"
            excludes.write_bytes(
                b"\n".join([own.excludes, excludes.read_bytes(), *map(str.encode, patterns)])
            )
            with (scratch / ".git/config").open("a") as config:
                config.write("[core]\n\tsafecrlf = false\n")
                config.writelines(f"\t{key.partition('.')[2]} = {to}\n" for key, to in own.staging.items())
        return scratch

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
        excludes = "".join(f"{line}\n" for line in (f"{DRAFT_PREFIX}*", *self.state.read().products))
        ensure_files(scratch / ".git", {"info/exclude": excludes})
        with suppress(FileNotFoundError):
            shutil.copyfile(self.store.folders.store / "shallow", scratch / ".git/shallow")
        return scratch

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


@dataclass(frozen=True)
class _Lists:
    """What the script left in its scratch folder."""

    tree: str
    has_unmerged: bool
    had_no_index: bool
    ignored: list[str]
    filtered: list[str]
    unadded: list[str]
    added: list[str]

    @classmethod
    def read(cls, scratch: Folder) -> "_Lists":
        def content(name: str) -> bytes:
            return scratch.read((name,), LARGEST_LISTING) if scratch.status((name,)) else b""

        def paths(name: str) -> list[str]:
            return os.fsdecode(content(name)).split("\0")[:-1]

        tree = readable(content("tree")).strip()
        return cls(
            tree=tree and object_id(tree),
            has_unmerged=bool(_UNMERGED.search(content("differences"))),
            had_no_index=bool(scratch.status(("no-index",))),
            ignored=paths("ignored"),
            filtered=[p for p, name in _values(content("filters")).items() if name not in RUNNABLE_FILTERS],
            unadded=paths("unadded"),
            added=paths("added"),
        )


def exclude_pattern(parts: Parts) -> str:
    """One line that matches this path. What a line can't hold is matched by ?."""
    escaped = re.sub(r"([\\*?\[ ])", r"\\\1", "/".join(parts))
    return "/" + re.sub("[\r\n\ud800-\udfff]", "?", escaped)


def _values(listing: bytes) -> dict[str, str]:
    """Reads `check-attr -z` for one attribute."""
    fields = os.fsdecode(listing).split("\0")
    return dict(zip(fields[::3], fields[2::3], strict=False))


def _is_in(path: str, folders: Iterable[str]) -> bool:
    return any(f"{path}/".startswith(f"{folder}/") for folder in folders)
