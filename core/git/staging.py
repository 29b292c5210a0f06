"""Takes a checkout's commits and files into the session's store, as its own git shows them to the agent."""

import asyncio
import os
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from core.decoding import readable, readable_name
from core.errors import WorkspaceError
from core.git.agent_git import AgentGit, Position, read_agent_git
from core.git.change import Change, LeftOut, Why
from core.git.command import git, object_id, output_of
from core.git.commits import Graph
from core.git.linked_content import survey
from core.git.measuring import CheckoutSnapshot
from core.git.sandboxed_git import SandboxedGit, parse_attributes, script
from core.git.snapshots import Store
from core.git.tree_editing import Blob, changed_blobs, edit_tree
from core.sandbox.folder import Folder
from core.sandbox.launcher import Launcher
from core.sandbox.processes import LARGEST_LISTING

RUNNABLE_FILTERS = ("unspecified", "unset", "set", "lfs")
_SCRIPT = script("staging.sh")
_UNMERGED = re.compile(rb"^:[^\t]* U\t", re.MULTILINE)
_UNREADABLE = re.compile(
    r"^warning: could not open directory '(.*)': |^(.*): Permission denied$", re.MULTILINE
)


@dataclass(frozen=True)
class Stager:
    launcher: Launcher
    store: Store
    last: Change

    async def store_commits(self) -> AgentGit:
        """A HEAD whose commits can't be had counts as none."""
        own, graph = await self._agent_git(), Graph(self.store.folders.store)
        at, stored = {own.position.head, *own.position.merging}, {self.last.head, *self.last.merging}
        # The mirror keeps only what a store borrows from it, and retention makes its patches from there.
        if aside := own.tips - at - stored - {self.last.base.commit}:
            with suppress(WorkspaceError):
                await self._store_tips(aside)
        if not (wanted := [tip for tip in at - stored if tip]):
            return own
        await self._store_tips(wanted)
        are_commits = await git(graph.folder, "rev-parse", *(f"{tip}^{{commit}}" for tip in wanted))
        return own if readable(are_commits.stdout).split() == wanted else replace(own, position=Position())

    async def _store_tips(self, wanted: Collection[str]) -> None:
        """With their history. If the checkout's .git is too broken for that, none is stored."""
        if lacking := sorted(set(wanted) - await Graph(self.store.folders.store).present(wanted)):
            known = {self.last.head, self.last.base.commit, *(await self.store.mirror.known_refs()).values()}
            async with self._git.scratch() as scratch:
                await asyncio.to_thread((scratch / "known").write_text, "".join(f"^{k}\n" for k in known))
                process = await self._git.run(scratch, "pack_commits", self._git.checkout, *lacking)
                if process.stop:
                    output_of(process, "store the commits")
                with suppress(WorkspaceError):
                    await self._keep(scratch, lacking)

    async def stage(self, own: AgentGit, watched: Collection[str]) -> CheckoutSnapshot:
        """As `git add --all` would."""
        head = await survey(self.store.folders.store, own.position.head or self.last.tree)
        trees = (head.tree if own.position.head else "", self.last.tree)
        async with self._git.scratch(own, watched) as scratch:
            process = await self._git.run(
                scratch, "snapshot", self._git.checkout, *trees, str(len(head.links))
            )
            output_of(process, "take a snapshot")
            lists = await asyncio.to_thread(_Lists.read, Folder(scratch))
            if lists.tree != head.tree:
                await self._keep(scratch, [lists.tree])
        unwanted = await self._unwanted(head.tree, lists, own)
        unreadable = ("".join(found) for found in _UNREADABLE.findall(process.stderr))
        names = {
            Why.IGNORED: lists.ignored,
            Why.FILTERED: [path for path in lists.filtered if path in unwanted],
            Why.UNADDABLE: [*lists.unadded, *unreadable],
            Why.WORKTREE: own.worktrees,
            Why.INDEX: [""] * bool(lists.had_no_index and own.position.head),
        }
        left_out = (LeftOut(why=why, name=readable_name(name)) for why in names for name in names[why])
        tree = await edit_tree(self.store, lists.tree, unwanted)
        return CheckoutSnapshot(tree, own, lists.has_unmerged, tuple(dict.fromkeys(left_out)), lists.tree)

    async def try_adding(self, paths: Collection[str]) -> list[LeftOut]:
        """Which of these files a snapshot would leave out. It looks at no others."""
        async with self._git.scratch(await self._agent_git(), paths) as scratch:
            checkout = self._git.checkout
            process = await self._git.run(scratch, "try_adding", checkout)
            output_of(process, "look at the files")
            lists = await asyncio.to_thread(_Lists.read, Folder(scratch))
        reasons = dict.fromkeys((path for path in paths if path not in lists.added), Why.UNADDABLE)
        reasons |= dict.fromkeys(lists.filtered, Why.FILTERED) | dict.fromkeys(lists.ignored, Why.IGNORED)
        return [LeftOut(why=why, name=readable_name(path)) for path, why in reasons.items()]

    async def attributes(self, paths: Collection[str], name: str) -> dict[str, str]:
        if not paths:
            return {}
        async with self._git.scratch(paths=paths) as scratch:
            checkout = self._git.checkout
            process = await self._git.run(scratch, "attributes", checkout, name)
        return _values(output_of(process, "read .gitattributes"))

    @property
    def _git(self) -> SandboxedGit:
        return SandboxedGit(self.launcher, _SCRIPT, self.last.head)

    async def _agent_git(self) -> AgentGit:
        folders = self.store.folders
        return await read_agent_git(
            Folder(self.launcher.reach(folders.checkout)), folders, self.launcher.visible
        )

    async def _keep(self, scratch: Path, tips: Sequence[str]) -> None:
        with await asyncio.to_thread(Folder(scratch).open, ("pack",)) as pack:
            await self.store.keep(tips, pack)

    async def _unwanted(self, head: str, lists: "_Lists", own: AgentGit) -> dict[str, Blob | None]:
        """What HEAD has in place of the files that a filter should have changed, and of staged worktrees."""
        if not (paths := {*lists.filtered, *own.worktrees}):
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


def _values(listing: bytes) -> dict[str, str]:
    """By path, where only one attribute was asked for."""
    return {path: value for path, _, value in parse_attributes(listing)}
