"""Gives a fork the base and the files that its source had."""

from core.agent.journal import Journal
from core.errors import Refused
from core.git.snapshots import Store
from core.git.transfer import hand_down
from core.sessions import log
from core.sessions.events import (
    BranchAdopted,
    ChangeExplained,
    Event,
    Forked,
    Inherited,
    SessionPrepared,
    SnapshotTaken,
)
from core.sessions.history import History, read_history
from core.sessions.lineage import lineage_of
from core.workspace.workspaces import Workspaces
from storage.database import Transaction
from storage.work.runs import Run

GONE = "The files of the thread that this one was forked from are gone. Start a new thread."


async def prepare_fork(journal: Journal, forked: Forked, workspaces: Workspaces) -> SessionPrepared:
    session, source = journal.session, forked.source
    history = await journal.database.read(lambda tx: read_history(tx, source.session_id, source.through_seq))
    if not ((prepared := history.prepared) and (change := history.change)):
        raise Refused(GONE)
    mirror = workspaces.mirror(session.project)
    theirs, ours = (workspaces.store(each, session.project) for each in (source.session_id, session.id))
    await mirror.require(change.base.commit)
    if forked.tree and not (theirs.folders.store.is_dir() and await theirs.is_complete(forked.tree)):
        raise Refused(GONE)
    # The conversation points to saved output.
    await hand_down(theirs, ours, change, logs=True)
    await workspaces.hand_down_approvals(source.session_id, session.id)
    change = change.but(left_out=())
    events = [prepared, *await _branch(history, theirs, ours)]
    if forked.tree:
        events += [SnapshotTaken(tree=forked.tree, change=change), ChangeExplained(change=change)]
    # Made now, or the first run would take the missing checkout for one that had vanished.
    async with workspaces.open(session.id, session.project, change.base, change) as workspace:
        await workspace.ready()

    def record(tx: Transaction, _: Run) -> None:
        # Outside the run, which has merged and changed nothing itself.
        for event in events:
            log.append(tx, session.id, None, event)

    await journal.commit(record)
    return prepared


async def _branch(history: History, theirs: Store, ours: Store) -> list[Event]:
    """A branch that the source opened stays its own: a fork gets another, with the same commits."""
    adopted, branch, change = history.latest(BranchAdopted), lineage_of(history).current, history.change
    events: list[Event] = [adopted] if adopted else []
    if not (branch and change and change.line is not None and (head := branch.line.head)):
        return events
    if await theirs.has(head):
        # It was pushed from there, and may never reach the mirror.
        await theirs.copy_to(ours, head, f"^{change.base.commit}")
    if adopted and branch.pushed_to and adopted.destination.branch == branch.pushed_to.branch:
        # Or the source's pushes would pass for someone else's, and bring back whatever the fork takes out.
        return [adopted.model_copy(update={"commit": head})]
    return [*events, Inherited(line=change.line, base=change.base.branch, commit=head, local=change.branch)]
