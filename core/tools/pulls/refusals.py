"""What keeps a change from being pushed, or merged into. Each refusal says how to go on."""

from collections.abc import Sequence

from core.decoding import readable_name
from core.git.commits import Commit
from core.git.outgoing import Version, find_marked, find_unfit, new_versions, touched_paths
from core.policy.narrowing import narrowing_of
from core.sessions.change_wording import listed
from core.tools.pulls.pending_change import PendingChange
from core.tools.tool import ToolError

MOST_COMMITS = 200
MOST_NAMED_FILES = 20
IN_COMMITS = " Where a commit has it, amend or redo that commit."


async def require_few_commits(pending: PendingChange) -> list[Commit]:
    if (count := pending.change.commits) > MOST_COMMITS:
        raise ToolError(f"The change has {count:,} commits, and I take {MOST_COMMITS}. Squash them first.")
    return await pending.measurer.own_commits(pending.change) if count else []


async def require_no_conflicts(pending: PendingChange) -> None:
    workspace, change = pending.context.workspace, pending.change
    versions = await new_versions(workspace.store, change, await require_few_commits(pending))
    _require_resolved(pending, await find_marked(workspace.worktree, change, versions))


async def require_fit(pending: PendingChange, commits: Sequence[Commit], versions: Sequence[Version]) -> None:
    unfit = await find_unfit(pending.context.workspace.worktree, pending.change, versions)
    _require_resolved(pending, unfit.marked)
    advice = IN_COMMITS * bool(pending.change.commits)
    await _require_editable(pending, commits)
    if unfit.unfiltered:
        raise ToolError(
            "Files under a git filter that can't run here would be pushed unfiltered: "
            f"{listed(unfit.unfiltered, MOST_NAMED_FILES)}. Undo those first.{advice}"
        )
    if unfit.linked:
        raise ToolError(
            f"Changes to submodules and LFS files can't be pushed: {listed(unfit.linked, MOST_NAMED_FILES)}. "
            f"Undo those first.{advice}"
        )


async def _require_editable(pending: PendingChange, commits: Sequence[Commit]) -> None:
    """Other files have been put back, but not in the commits that this run made."""
    narrowing, start = narrowing_of(pending.context.run), pending.context.history.run_start
    if narrowing.editable is None or not start:
        return
    strays = [
        name
        for commit in commits
        if not await pending.graph.contains([start.head], commit.id)
        for name in map(readable_name, await touched_paths(pending.context.workspace.store, commit))
        if not narrowing.may_edit(name)
    ]
    if strays:
        raise ToolError(
            f"This run may change {narrowing.editable_in_words()}, but its commits change "
            f"{listed(dict.fromkeys(strays), MOST_NAMED_FILES)}. Redo them without that."
        )


def _require_resolved(pending: PendingChange, marked: Sequence[str]) -> None:
    change = pending.change
    if marked:
        raise ToolError(
            f"Conflict markers are left in {listed(marked, MOST_NAMED_FILES)}. They must be resolved first."
            f"{IN_COMMITS * bool(change.commits)} A file that is meant to hold such lines needs a larger "
            "`conflict-marker-size` in .gitattributes."
        )
    if change.unfinished:
        raise ToolError(
            f"A {change.unfinished} is unfinished in the checkout. It must be finished or aborted first; "
            "`git status` says how."
        )
