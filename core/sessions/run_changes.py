"""One run's own change, as of its last snapshot."""

from core.sessions import log
from core.sessions.changes import LONGEST_DIFF, Changes
from core.sessions.events import RunEnded
from core.sessions.history import History
from storage.database import Transaction
from storage.work.runs import Run


async def diff_of_run(changes: Changes, run: Run) -> str:
    history = await changes.database.read(lambda tx: _history_through(tx, run))
    if not (run.changes and history.run_start and history.snapshot):
        return ""
    await changes.handover.borrow(run.session_id)
    before = history.snapshot_before_run or history.run_start.tree
    return await changes.workspaces.diff(run.session_id, run.project, before, history.snapshot, LONGEST_DIFF)


def _history_through(tx: Transaction, run: Run) -> History:
    history = History()
    for entry in log.read(tx, run.session_id):
        history.add(entry)
        if entry.run_id == run.id and isinstance(entry.event, RunEnded):
            break
    return history
