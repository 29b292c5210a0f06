"""Holds a run to its editable files. A command can write anywhere, so this goes by the snapshot."""

from core.agent.journal import Journal
from core.checks.edits import listing
from core.policy.narrowing import narrowing_of
from core.sessions.events import AgentTold, Noticed
from core.workspace.errors import WorkspaceError
from core.workspace.reverting import revert
from core.workspace.workspace import Workspace

# Putting a .gitignore back can bring further files to light.
MOST_PASSES = 5


async def put_back_strays(journal: Journal, workspace: Workspace) -> None:
    narrowing, history = narrowing_of(journal.run), journal.history
    if narrowing.editable is None or not history.prepared:
        return
    before = history.snapshot_before_run or history.prepared.commit
    for _ in range(MOST_PASSES):
        if not (
            reverted := await revert(workspace.store, before, await workspace.snapshot(), narrowing.may_edit)
        ):
            return
        await workspace.restore(reverted.tree)
        text = (
            f"This run may change {narrowing.editable_in_words()}, so I put back {listing(reverted.paths)}."
        )
        await journal.record(Noticed(text=text), AgentTold(text=text))
    raise WorkspaceError("Files that this run may not change keep changing. Stop whatever writes to them.")
