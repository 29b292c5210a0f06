"""The session's change while a call merges into it or pushes it. The checkout is touched only at the end."""

from dataclasses import dataclass, field, replace

from core.git import catching_up
from core.git.catching_up import TakenIn
from core.git.change import Change
from core.git.commits import Graph, Unrelated
from core.git.linked_content import survey
from core.git.measuring import PUSHED, Line, Measurer
from core.git.mirror import Base
from core.sessions.change_wording import listed
from core.sessions.events import Destination, Event, Merged
from core.sessions.lineage import Branch, Lineage, lineage_of
from core.tools.tool import ToolContext, ToolError


def how_to_start_over(branch: str) -> str:
    return (
        "To carry the work over, commit it, run `git fetch origin`, check out a new local branch from "
        f"origin/{branch}, and cherry-pick this thread's commits. The next push then goes to a new branch."
    )


@dataclass
class PendingChange:
    context: ToolContext
    change: Change
    lineage: Lineage
    measurer: Measurer
    before_run: str
    _found: str | None
    """The files that it began with. What a background process has written since then stays."""
    taken: TakenIn | None = None
    source: str = ""
    """The branch that was last taken in."""
    has_lost_commits: bool = False
    was_rewritten: bool = False
    made: tuple[str, ...] = ()
    """The commits that this call has pushed, or tried to. The last is the head."""
    _branch_head: str | None = None
    _seen_at_origin: dict[str, str] = field(default_factory=dict)

    @classmethod
    async def of(cls, context: ToolContext, change: Change) -> "PendingChange":
        lineage = lineage_of(context.history)
        measurer = lineage.measurer(context.workspace.store)
        before_run = await measurer.start_of_run(context.history.run_start or change, change)
        return cls(context, change, lineage, measurer, before_run, change.tree)

    @property
    def graph(self) -> Graph:
        return self.measurer.graph

    @property
    def tree(self) -> str:
        return self.change.tree

    @property
    def conflicts(self) -> tuple[str, ...]:
        return self.taken.conflicts if self.taken else ()

    @property
    def branch(self) -> Branch | None:
        """The one that it continues."""
        return None if self.change.line is None else self.lineage.branches.get(self.change.line)

    @property
    def line(self) -> str:
        return (
            self.lineage.name_for(self.change.base.branch) if self.change.line is None else self.change.line
        )

    def head_at(self, to: Destination) -> str | None:
        """The latest commit there that the checkout has had."""
        known = self.branch and self.branch.pushed_to
        if self.branch and known and (known.branch, known.fork) == (to.branch, to.fork):
            return self._branch_head or self.branch.line.head
        return self._branch_head

    async def adds_nothing_to(self, commit: str) -> bool:
        """The same files and merges. Commits count only if they stand on it."""
        change = self.change
        if change.tree != await self.graph.tree_of(commit) or await self.graph.outside(
            [commit], change.upstream
        ):
            return False
        return not (change.commits and await self.graph.contains([change.head], commit))

    async def take_in_branch(self, to: Destination, head: str, *, is_for_push: bool = False) -> None:
        known = self.head_at(to)
        if head != known:
            await self.measurer.store.mirror.require(head)
        if self.made and await self.graph.contains([head], self.made[-1]):
            # Our own push, which a crash kept out of the log.
            self._note_head(to, known := self.made[-1])
            await self._place(self.change.but(head=known, merging=()))
        elif known and not await self._has(known) and not await self._has_followed(known, head):
            await self._rejoin(to, known, is_for_push=is_for_push)
        if head != known:
            self._note_head(to, head)
        if not await self.adds_nothing_to(head):
            await self._take_in(Base(to.branch, head), replaces=known, on_top=True)

    async def take_in_base(self, base: Base, *, follows_merge: bool) -> None:
        self._seen_at_origin[base.branch] = base.commit
        replaces = self.branch.line.head if follows_merge and self.branch else None
        if not replaces and await self.is_rewritten(base):
            replaces = self.change.base.commit
        old = self.change.base.commit
        await self._take_in(base, replaces=replaces, on_top=follows_merge or bool(replaces), base=base)
        # Commits that were pushed can't be moved, and so would be merged in with all their history.
        if replaces and self.taken and (await self._has(old)):
            await self.require_related(old, base)

    async def require_related(self, commit: str, base: Base) -> None:
        try:
            await self.graph.merge_base(commit, [base.commit])
        except Unrelated:
            raise ToolError(
                f"Someone has replaced the whole history of {base.branch}. This thread's pushed branch has "
                "the old one, which merging it would bring back, and I never force-push. "
                + how_to_start_over(base.branch)
            ) from None

    async def is_rewritten(self, base: Base) -> bool:
        """Someone has force-pushed it. A new branch must not bring back what they took out."""
        own = self.change.base
        return own.branch == base.branch and not await self.graph.contains([base.commit], own.commit)

    async def resume(self, pushing: Change | None = None, made: tuple[str, ...] = ()) -> None:
        """After a crash, in which the checkout may have been changed or lost. `pushing` was on its way."""
        self._found, self.made = None, made
        if pushing and pushing.tree != self.change.tree:
            start = self.context.history.run_start or pushing
            self.before_run = await self.measurer.start_of_run(start, pushing)
            self.taken = TakenIn(pushing, self.before_run)
        self.change = pushing or self.change

    async def settle(self) -> list[Event]:
        """Gives the checkout what was taken in, and returns the events that say so."""
        if not self.taken:
            return []
        await self._move(self.taken.staged)
        return [self._merged()]

    async def settle_pushed(self, to: Destination, commit: str, base: Base) -> list[Event]:
        """Afterwards the checkout's HEAD is the pushed commit, so that its git shows what landed."""
        merged: list[Event] = [self._merged()] if self.taken else []
        await self.measurer.store.mark(self.change.head, PUSHED)
        self._note_head(to, commit)
        await self._place(self.change.but(head=commit, merging=()), base)
        await self._move(None)
        return merged

    async def _has(self, commit: str) -> bool:
        return await self.graph.contains([self.change.head, *self.change.merging], commit)

    async def _has_followed(self, known: str, head: str) -> bool:
        """People rewrote the branch, and the agent has moved to their commits."""
        if await self.graph.contains([head], known):
            return False
        shared = await self.graph.merge_base(self.change.head, [head])
        return shared == head or not await self.graph.contains([known, self.change.base.commit], shared)

    async def _rejoin(self, to: Destination, pushed: str, *, is_for_push: bool) -> None:
        """An amend, a reset or a rebase has left it behind. Only what this thread pushed may be replaced."""
        change, made = self.change, self.lineage.made
        if await self.adds_nothing_to(pushed):
            await self._place(change.but(head=pushed, merging=()))
            return
        # Another local branch is only out of date.
        if change.branch and not (self.branch and self.branch.line.is_held_by(change.branch)):
            return
        lacking = await self.graph.log([pushed], [change.head, *change.merging], len(made) + 1)
        if pushed in change.upstream or all(commit.id in made for commit in lacking):
            self.was_rewritten = bool(change.commits)
            await self._place(await catching_up.descend_from(self.measurer, change, pushed))
        elif is_for_push:
            raise ToolError(
                f"HEAD lacks other people's commits on {to.branch}, and I never force-push. Merge them in "
                "again with `catch_up` (source pull_request). To take one back or mend it, add a new commit."
            )

    def _merged(self) -> Merged:
        change = self.change
        return Merged(
            tree=change.tree,
            parents=change.upstream,
            before_run=self.before_run,
            branch_head=self._branch_head,
            change=change,
        )

    async def _move(self, staged: str | None) -> None:
        await self.context.workspace.move_to(self.change, staged, self._seen_at_origin, self._found)

    def _note_head(self, to: Destination, head: str) -> None:
        self._branch_head, self.change = head, self.change.but(line=self.line)
        self._seen_at_origin |= {} if to.fork else {to.branch: head}
        lines = {**self.measurer.lines, self.line: Line(self.change.base.branch, head)}
        self.measurer = replace(self.measurer, lines=lines)

    async def _place(self, change: Change, base: Base | None = None) -> None:
        """People's commits may hold a newer base."""
        own, refs = self.change.base, await self.measurer.store.mirror.known_refs()
        newest = Base(own.branch, refs.get(f"refs/heads/{own.branch}", own.commit))
        self.change = await self.measurer.place(change, base or newest)

    async def _take_in(
        self, head: Base, *, replaces: str | None, on_top: bool, base: Base | None = None
    ) -> None:
        taken = await catching_up.take_in(
            self.measurer, self.change, self.before_run, head, replaces=replaces, on_top=on_top
        )
        if not taken:
            return
        await self._require_no_submodule(taken, head)
        await self._place(taken.change, base)
        self.taken, self.source, self.before_run = taken, head.branch, taken.before_run
        self.has_lost_commits |= taken.has_lost_commits

    async def _require_no_submodule(self, taken: TakenIn, head: Base) -> None:
        """The agent can't choose a submodule's commit, so one side's would be dropped unseen."""
        links = (await survey(self.graph.folder, taken.change.tree)).links if taken.conflicts else {}
        if moved := [path for path in taken.conflicts if path in links]:
            raise ToolError(
                f"This change and {head.branch} both moved the submodule {listed(moved)}. "
                "Merge them by hand on the branch, then ask again."
            )
