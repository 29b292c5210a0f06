"""A session's whole change. Its diff is that of the last snapshot, and needs no run and no checkout."""

from dataclasses import dataclass

from core.git.change import Change
from core.git.secret_search import mask_new
from core.policy.effects import Effect
from core.sessions import log
from core.sessions.events import CallStarted, FilesLeftOut, Pushed, RunEnded, SnapshotTaken
from core.sessions.handover import Handover
from core.sessions.history import History, read_history
from core.sessions.lineage import lineage_of
from core.sessions.needs import Approval
from core.workspace.workspace import Workspace
from core.workspace.workspaces import Workspaces
from storage.database import Database, Transaction
from storage.work.runs import Run
from storage.work.sessions import Session

LONGEST_DIFF = 2_000_000
MOST_WATCHED = 500


@dataclass(frozen=True)
class ChangeReader:
    database: Database
    workspaces: Workspaces
    handover: Handover

    async def diff(self, session: Session, *, as_patch: bool = False) -> str:
        """Whoever shows it masks it. As a patch, for a program to apply, it is masked here."""
        history = await self.database.read(lambda tx: read_history(tx, session.id))
        if not (change := history.change):
            return ""
        await self.handover.fetch_snapshots(session, history)
        diff = await self.workspaces.diff(
            session.id, session.project, change.since, change.tree, LONGEST_DIFF
        )
        return (
            await mask_new(self.workspaces.store(session.id, session.project), change, diff)
            if as_patch
            else diff
        )

    async def patch_of_run(self, run: Run) -> str:
        """The run's own change, as of its last snapshot."""
        history = await self.database.browse(lambda tx: _history_through(tx, run))
        if not (run.changes and history.run_start and history.snapshot and history.change):
            return ""
        await self.handover.borrow(run.session_id)
        before = history.snapshot_before_run or history.run_start.tree
        diff = await self.workspaces.diff(run.session_id, run.project, before, history.snapshot, LONGEST_DIFF)
        return await mask_new(self.workspaces.store(run.session_id, run.project), history.change, diff)


def _history_through(tx: Transaction, run: Run) -> History:
    history = History()
    for entry in log.read(tx, run.session_id):
        history.add(entry)
        if entry.run_id == run.id and isinstance(entry.event, RunEnded):
            break
    return history


def basis_of(history: History, call_id: str, change: Change) -> str:
    """What an approval of this change must name. Buttons and cards of format 0001 name only the files."""
    step = history.step
    need, _ = step.settled.get(call_id, (None, None)) if step else (None, None)
    named = need.basis if isinstance(need, Approval) else step and step.direct_call and step.direct_call.basis
    keys, pushed = {change.tree}, history.latest(Pushed)
    if pushed and pushed.commit == change.head:
        # A push gives the commits other ids, and their result's buttons still mean the same.
        taken = (each.change for each in history.all(SnapshotTaken) if each.change)
        keys |= {each.key for each in taken if (each.tree, each.base) == (change.tree, change.base)}
    return named if named and named in keys else change.key


async def current_change(workspace: Workspace, history: History) -> Change:
    """As the checkout has it now."""
    assert history.change, "no workspace is opened before the session is prepared"
    written = (each.intent.path for each in history.all(CallStarted) if each.intent.effect is Effect.EDIT)
    named = (file.name for each in history.all(FilesLeftOut) for file in each.files)
    watched = list(dict.fromkeys(filter(None, [*written, *named])))[-MOST_WATCHED:]
    return await workspace.measure(lineage_of(history).measurer(workspace.store), history.change, watched)
