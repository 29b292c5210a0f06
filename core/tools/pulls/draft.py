"""The session's files while one call merges into them. The checkout is touched only at the end."""

from dataclasses import dataclass

from core.git import merging
from core.git.commits import Graph
from core.git.linked_content import survey
from core.git.mirror import Base
from core.sessions.events import Event, SessionPrepared
from core.sessions.lineage import lineage_of
from core.sessions.pull_events import Merged
from core.text import some_of
from core.tools.tool import ToolContext, ToolError

MOST_NAMED_FILES = 20


def prepared_of(context: ToolContext) -> SessionPrepared:
    assert context.history.prepared, "no tool runs before the session is prepared"
    return context.history.prepared


def listed(paths: list[str] | tuple[str, ...]) -> str:
    return some_of([f"`{path}`" for path in paths], MOST_NAMED_FILES)


async def require_no_markers(context: ToolContext, tree: str) -> None:
    if paths := await merging.files_with_markers(context.workspace.store, prepared_of(context).commit, tree):
        raise ToolError(f"Conflict markers are left in {listed(paths)}. They must be resolved first.")


@dataclass
class Draft:
    context: ToolContext
    tree: str
    parents: list[str]
    before_run: str
    branch_head: str | None
    conflicts: tuple[str, ...] = ()
    moved_to: Base | None = None
    """What was last taken in."""

    @classmethod
    def of(cls, context: ToolContext, tree: str) -> "Draft":
        lineage = lineage_of(context.history)
        before_run = context.history.snapshot_before_run or prepared_of(context).commit
        return cls(context, tree, list(lineage.parents), before_run, lineage.branch_head)

    @property
    def graph(self) -> Graph:
        return Graph(self.context.workspace.store.folders.store)

    async def is_just(self, commit: str) -> bool:
        return self.parents == [commit] and self.tree == await self.graph.tree_of(commit)

    async def take_in_branch(self, head: Base, *, continues: bool) -> None:
        if continues and head.commit == self.branch_head:
            return
        await self.context.workspace.store.mirror.require(head.commit)
        if await self._is_committed_as(head.commit):
            self.parents = [head.commit]
        else:
            await self._take_in(head, replaces=self.branch_head if continues else None, first=True)
        self.branch_head = head.commit

    async def take_in_base(self, base: Base, *, follows_merge: bool) -> None:
        await self._take_in(base, replaces=self.branch_head if follows_merge else None, first=False)

    async def prepared(self, base: Base) -> SessionPrepared:
        """Where the session stands, with what was taken in."""
        prepared = prepared_of(self.context)
        if not (moved_to := self.moved_to):
            return prepared
        merge_base = await self.graph.merge_base(base.commit, self.parents)
        # Whatever isn't on the base branch must not bear its name: checks and setup go by that.
        is_base = moved_to == base and merge_base == base.commit
        branch = prepared.branch if is_base or prepared.target else f"changes-to/{base.branch}"
        update = {
            "branch": branch,
            "commit": moved_to.commit,
            "merge_base": None if is_base else merge_base,
            "target": None if branch == base.branch else base.branch,
        }
        return prepared.model_copy(update=update)

    async def settle(self, base: Base) -> list[Event]:
        """Gives the checkout what was taken in, and returns the events that say so."""
        if not self.moved_to:
            return []
        prepared, workspace = await self.prepared(base), self.context.workspace
        own = Base(prepared.branch, prepared.commit)
        await workspace.restore(self.tree)
        await workspace.store.note_merge(own.commit, self.tree)
        workspace.move_base(own)
        await merging.point_own_git_at(workspace.store, workspace.folder, own, base)
        merged = Merged(
            tree=self.tree,
            parents=tuple(self.parents),
            before_run=self.before_run,
            branch_head=None if self.moved_to == base else self.branch_head,
        )
        return [prepared, merged]

    async def _is_committed_as(self, commit: str) -> bool:
        """True of our own push, when a crash kept it out of the log."""
        descends = await self.graph.independent([commit, *self.parents]) == [commit]
        return descends and self.tree == await self.graph.tree_of(commit)

    async def _take_in(self, head: Base, *, replaces: str | None, first: bool) -> None:
        """If `head` is a rebase or a squash of `replaces`, only what came after that is carried over."""
        graph, store, theirs, kept = self.graph, self.context.workspace.store, head.commit, self.parents
        if replaces and await graph.contains(kept, replaces) and not await graph.contains([theirs], replaces):
            theirs = await merging.scratch_commit(store, theirs, [replaces, theirs])
            kept = [parent for parent in kept if not await graph.contains([replaces], parent)]
        elif await graph.contains(kept, theirs):
            return
        merge = await merging.merge(store, self.tree, self.parents, theirs)
        if merge.conflicts:
            await self._require_no_submodule(merge, head)
        self.before_run = (await merging.merge(store, self.before_run, self.parents, theirs)).tree
        self.parents = await graph.independent([head.commit, *kept] if first else [*kept, head.commit])
        self.tree, self.conflicts, self.moved_to = merge.tree, merge.conflicts, head

    async def _require_no_submodule(self, merge: merging.Merge, head: Base) -> None:
        """The agent can't choose a submodule's commit, so one side's would be dropped unseen."""
        links = (await survey(self.graph.folder, merge.tree)).links
        if moved := [path for path in merge.conflicts if path in links]:
            raise ToolError(
                f"This change and {head.branch} both moved the submodule {listed(moved)}. "
                "Merge them by hand on the branch, then ask again."
            )
