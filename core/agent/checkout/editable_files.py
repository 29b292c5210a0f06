"""Reverts edits to files that a run may not change. A command can write anywhere, so it goes by snapshots."""

from core.agent.checkout.parked_workspaces import stop_processes
from core.agent.journal import Journal
from core.checks.edits import listing
from core.errors import WorkspaceError
from core.git.change import Change
from core.git.tree_editing import revert
from core.policy.narrowing import narrowing_of
from core.sessions.changes import current_change
from core.sessions.events import AgentTold, Noticed
from core.sessions.lineage import lineage_of
from core.workspace.workspace import Workspace

# Putting a .gitignore back can bring further files to light.
MOST_PASSES = 5


async def revert_forbidden_edits(journal: Journal, workspace: Workspace) -> Change | None:
    """Returns the change that was found clean, if the run has such a limit."""
    narrowing, history = narrowing_of(journal.run), journal.history
    if narrowing.editable is None or not history.run_start:
        return None
    measurer = lineage_of(history).measurer(workspace.store)
    for _ in range(MOST_PASSES):
        change = await current_change(workspace, history)
        before = await measurer.start_of_run(history.run_start, change)
        if not (reverted := await revert(workspace.store, before, change.tree, narrowing.may_edit)):
            return change
        await workspace.restore(reverted.tree)
        text = (
            f"This run may change {narrowing.editable_in_words()}, so I put back {listing(reverted.paths)}."
        )
        await journal.record(Noticed(text=text), AgentTold(text=text))
    raise WorkspaceError("Files that this run may not change keep changing. Stop whatever writes to them.")


async def revert_before_outside_call(journal: Journal, workspace: Workspace, tool: str) -> None:
    """A push takes a snapshot of its own, so nothing may still be writing."""
    if (
        tool == "pull_request"
        and journal.history.processes
        and narrowing_of(journal.run).editable is not None
    ):
        await stop_processes(journal, workspace)
    await revert_forbidden_edits(journal, workspace)
