"""Works out a change from what a checkout holds: which commits are the agent's, and which branch it is for.

The mirror holds only what the origin has, so it says what is upstream. The agent's git only gives hints.
"""

import os
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from core.decoding import readable, readable_name
from core.errors import RepositoryError
from core.git.agent_git import AgentGit
from core.git.change import Change, LeftOut, Why
from core.git.command import git, output_of
from core.git.commits import Commit, Graph, Unrelated
from core.git.merging import merge_all, scratch_commit
from core.git.mirror import Base
from core.git.snapshots import Store
from core.git.trees import entries

BRANCH_PREFIX = "threadsmith/"
MOST_WALKED = 10_000
MOST_LEFT_OUT = 200
MOST_BRANCHES_COMPARED = 10
ANY_BRANCH = "*"
"""Format 0001 didn't record from which local branch it pushed."""
PUSHED = "pushed-"
"""Marks a local commit whose copy was pushed."""


@dataclass(frozen=True)
class CheckoutSnapshot:
    """A checkout at one moment. The store has its tree and its commits."""

    tree: str
    own: AgentGit
    has_unmerged: bool
    left_out: tuple[LeftOut, ...]
    unfiltered: str
    """`tree`, with the files that it lacks for want of their filter."""


@dataclass(frozen=True)
class Line:
    """A branch of the origin that holds the thread's work: it was pushed to, or started from."""

    base: str
    head: str | None
    """Its latest commit that the checkout has had."""
    branch: str | None = None
    """None for a fork's share of its source's branch."""
    local: str | None = None
    """The checkout's branch that held it last."""

    def is_held_by(self, branch: str | None) -> bool:
        return self.local == ANY_BRANCH or (branch is not None and branch in (self.local, self.branch))


@dataclass(frozen=True)
class Measurer:
    store: Store
    home: str
    """The branch that the thread began with."""
    lines: dict[str, Line] = field(default_factory=dict)

    @property
    def graph(self) -> Graph:
        return Graph(self.store.folders.store)

    async def measure(self, seen: CheckoutSnapshot, last: Change) -> Change:
        return await replace(self, home=await self.home_now(last))._measure(seen, last)

    async def home_now(self, change: Change) -> str:
        """Once `home` is gone, as after a renaming: the configured branch, if that has the change's base."""
        mirror = self.store.mirror
        if f"refs/heads/{self.home}" not in await mirror.known_refs():
            with suppress(RepositoryError):
                configured = await mirror.configured()
                if await self.graph.contains([configured.commit], change.base.commit):
                    return configured.branch
        return self.home

    async def _measure(self, seen: CheckoutSnapshot, last: Change) -> Change:
        at, left_out = seen.own.position, list(seen.left_out)
        unfiltered = (seen.tree, seen.unfiltered) if seen.unfiltered != seen.tree else None
        change = last.but(tree=seen.tree, unfiltered=unfiltered, is_measured=True)
        if not at.head:
            left_out.append(LeftOut(why=Why.HISTORY))
        elif (at.head, at.branch, at.merging) != last.position or await self._is_gone(last.base.branch):
            moved = change.but(head=at.head, branch=at.branch, merging=at.merging)
            try:
                change = await self._follow(moved, last, seen.own)
            except Unrelated:
                left_out.append(LeftOut(why=Why.HISTORY))
        # A merge that the service began is finished by the push, once its markers are gone.
        is_ours = at.merging and at.merging == last.merging and not last.unfinished
        unfinished = "merge" if seen.has_unmerged else ""
        if not is_ours and at.unfinished:
            unfinished = at.unfinished
        change = change.but(unfinished=unfinished)
        left_out += [LeftOut(why=Why.BRANCH, name=name) async for name in self._left_behind(seen.own, change)]
        left_out += [LeftOut(why=Why.STASH)] * seen.own.has_stash
        return change.but(left_out=tuple(left_out[:MOST_LEFT_OUT]))

    async def place(self, change: Change, base: Base) -> Change:
        """After its HEAD has moved. `base` may name any commit of the branch that is new enough."""
        tips = [base.commit, *[change.base.commit] * (base.branch == change.base.branch)]
        upstream, commits = await self._split(change, [*tips, *change.upstream])
        return await self._against(change.but(upstream=upstream, commits=commits), base.branch, tips)

    async def own_commits(self, change: Change) -> list[Commit]:
        """Each after its parents."""
        return await self.graph.log([change.head, *change.merging], change.upstream, MOST_WALKED)

    async def brought(self, change: Change) -> list[str]:
        """Upstream commits under the change that are on neither its base nor one of the thread's branches."""
        refs = await self.store.mirror.known_refs()
        line = self.lines.get(change.line) if change.line is not None else None
        return await self.graph.outside([change.base.commit, *_tips(line, refs)], change.upstream)

    async def passing_files(self, change: Change) -> list[str]:
        """Those that a commit adds and a later one takes away. A push carries them in the history."""
        if not change.commits:
            return []
        known = (f"^{commit}" for commit in change.upstream)
        options = ("-z", "--format=", "--name-only", "--no-renames", "--diff-filter=A")
        added = await git(self.graph.folder, "log", *options, change.head, *change.merging, *known)
        names = set(os.fsdecode(output_of(added, "list the commits")).split("\0")[:-1])
        kept = {entry.path for entry in await entries(self.graph.folder, change.tree)} if names else set()
        return sorted(map(readable_name, names - kept))[:MOST_LEFT_OUT]

    async def names_of(self, commits: Sequence[str]) -> list[str]:
        """A branch or tag for each, where it is one's newest commit."""
        refs = await self.store.mirror.known_refs()
        names = {commit: ref.split("/", 2)[2] for ref, commit in sorted(refs.items(), reverse=True)}
        return [names.get(commit, commit[:10]) for commit in commits]

    async def start_of_run(self, start: Change, now: Change) -> str:
        """The files of `start`, with the upstream commits that `now` has. What differs is the run's own."""
        if (now.base, now.upstream) == (start.base, start.upstream):
            return start.tree
        kept = [start.base.commit, *await self.brought(start)]
        is_same_work = now.base.branch == start.base.branch and now.line == start.line
        if is_same_work and not await self.graph.outside(now.upstream, kept):
            arrived = await self.graph.outside(start.upstream, now.upstream)
            return await merge_all(self.store, start.tree, start.upstream, arrived)
        return await merge_all(self.store, now.upstream[0], now.upstream[:1], now.upstream[1:])

    async def _follow(self, change: Change, last: Change, own: AgentGit) -> Change:
        upstream, commits = await self._split(change, last.upstream)
        change, refs = change.but(upstream=upstream, commits=commits), await self.store.mirror.known_refs()
        if (upstream, change.branch) == (last.upstream, last.branch) and not await self._is_gone(
            last.base.branch
        ):
            return change
        branch = await self._choose_base(change, last, own, refs)
        # The branch may have been rewritten or deleted since.
        tips = [refs.get(f"refs/heads/{branch}"), last.base.commit if branch == last.base.branch else None]
        known = [tip for tip in tips if tip] or [last.base.commit]
        line = await self._line_of(change, last, branch, known)
        return await self._against(change.but(line=line), branch, known)

    async def _is_gone(self, branch: str) -> bool:
        """And the thread's first branch is there to take its place."""
        if branch == self.home:
            return False
        refs = await self.store.mirror.known_refs()
        return f"refs/heads/{branch}" not in refs and f"refs/heads/{self.home}" in refs

    async def _split(self, change: Change, known: Sequence[str]) -> tuple[tuple[str, ...], int]:
        """The upstream commits that it stands on, and how many of its own there are."""
        tips, refs = [change.head, *change.merging], await self.store.mirror.known_refs()
        pushed = [line.head for line in self.lines.values() if line.head]
        walked = await self.graph.log(tips, {*known, *pushed, *refs.values()}, MOST_WALKED)
        fetched = await Graph(self.store.mirror.path).present(commit.id for commit in walked)
        own = {commit.id: commit for commit in walked if commit.id not in fetched}
        start = _first_outside(own, change.head)
        if len(own) == MOST_WALKED:
            raise Unrelated
        others = [*(parent for commit in own.values() for parent in commit.parents), *tips]
        return tuple(await self.graph.independent([start, *(c for c in others if c not in own)])), len(own)

    async def _against(self, change: Change, branch: str, tips: Sequence[str]) -> Change:
        first, *others = change.upstream
        whole = await scratch_commit(self.store, first, change.upstream) if others else first
        change = change.but(base=Base(branch, base := await self.graph.merge_base(whole, tips)))
        return change.but(since=await merge_all(self.store, base, [base], await self.brought(change)))

    async def _choose_base(self, change: Change, last: Change, own: AgentGit, refs: Mapping[str, str]) -> str:
        """Of the branches that have the commit it started from, the one that the agent most likely meant."""
        start = await self._start_of(change)
        ours = {line.branch for line in self.lines.values()}

        async def has_start(branch: str) -> bool:
            tip = refs.get(f"refs/heads/{branch}")
            return bool(tip and branch not in ours and await self.graph.contains([tip], start))

        present = self.home if await self._is_gone(last.base.branch) else last.base.branch
        is_same_start = start == await self._start_of(last)
        if is_same_start and change.branch == last.branch:
            return present
        for branch in dict.fromkeys(own.came_from):
            if await has_start(branch):
                return branch
        for line in reversed(self.lines.values()):
            if await self.graph.contains(_tips(line, refs), start) and not await has_start(line.base):
                return self.home if await self._is_gone(line.base) else line.base
        if is_same_start:
            return present
        if own.has_fast_forwarded:
            return next(
                (name for name in own.came_from if f"refs/heads/{name}" in refs and name not in ours), present
            )
        for branch in dict.fromkeys([self.home, present]):
            if await has_start(branch):
                return branch
        shape = ("--format=%(objectname) %(refname:lstrip=2)", "--sort=committerdate")
        listing = await git(
            self.store.mirror.path, "for-each-ref", *shape, f"--contains={start}", "refs/heads"
        )
        rows = [row.split(" ", 1) for row in readable(output_of(listing, "list the branches")).splitlines()]
        rows = [row for row in rows if row[1] not in ours and not row[1].startswith(BRANCH_PREFIX)]
        # The oldest is the one that the others grew from.
        return min(rows, key=lambda row: row[0] != start)[1] if rows else present

    async def _start_of(self, change: Change) -> str:
        """Where its first parents reach the origin. After a merge, a newer commit may contain that one."""
        if not change.commits:
            return change.head
        own = {commit.id: commit for commit in await self.own_commits(change)}
        return _first_outside(own, change.head)

    async def _line_of(self, change: Change, last: Change, branch: str, tips: Sequence[str]) -> str | None:
        """By the commits that they share or else, as after a rebase, by the local branch."""
        refs = await self.store.mirror.known_refs()
        lines = {
            name: line
            for name, line in reversed(self.lines.items())
            if line.base == branch or await self._is_gone(line.base)
        }
        beyond_base = await self.graph.outside(tips, change.upstream) if lines else []
        for name, line in lines.items():
            if beyond_base != await self.graph.outside(_tips(line, refs), beyond_base):
                return name
        if change.branch and change.branch == last.branch and last.line in lines:
            return last.line
        return next((name for name, line in lines.items() if line.is_held_by(change.branch)), None)

    async def _left_behind(self, own: AgentGit, change: Change) -> AsyncIterator[str]:
        """Local branches with commits that are neither upstream nor under HEAD."""
        known = {change.head, change.base.commit, *change.upstream, own.position.head}
        if change.unfinished or not (tips := {n: tip for n, tip in own.branches.items() if tip not in known}):
            return
        fetched = await Graph(self.store.mirror.path).present(tips.values())
        marks = self.store.folders.store.glob(f"refs/snapshots/{PUSHED}*[0-9a-f]")
        under = [change.head, *change.merging, *(mark.name.removeprefix(PUSHED) for mark in marks)]
        under += [line.head for line in self.lines.values() if line.head]
        stored = await self.graph.present(tips.values())
        for name, tip in list(tips.items())[:MOST_BRANCHES_COMPARED]:
            if tip not in fetched and (tip not in stored or await self.graph.log([tip], under, 1)):
                yield name


def _first_outside(own: Mapping[str, Commit], commit: str) -> str:
    """Follows first parents until they leave `own`."""
    while commit in own:
        if not own[commit].parents:
            raise Unrelated
        commit = own[commit].parents[0]
    return commit


def _tips(line: Line | None, refs: Mapping[str, str]) -> list[str]:
    return [tip for tip in (line.head, refs.get(f"refs/heads/{line.branch}")) if tip] if line else []
