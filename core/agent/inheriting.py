"""Gives a fork the base and the files that its source had."""

from core.agent.journal import Journal
from core.errors import Refused
from core.git.mirror import Base
from core.git.snapshots import Store
from core.git.transfer import hand_down
from core.sessions import log
from core.sessions.events import Event, Forked, SessionPrepared, SnapshotTaken
from core.sessions.history import History, read_history
from core.sessions.lineage import lineage_of
from core.sessions.pull_events import BranchAdopted, Merged
from core.workspace.workspaces import Workspaces
from storage.database import Transaction
from storage.runs import Run

GONE = "The files of the thread that this one was forked from are gone. Start a new thread."


async def prepare_fork(journal: Journal, forked: Forked, workspaces: Workspaces) -> SessionPrepared:
    session, source = journal.session, forked.source
    history = await journal.database.read(lambda tx: read_history(tx, source.session_id, source.through_seq))
    if not (prepared := history.prepared):
        raise Refused(GONE)
    mirror = workspaces.mirror(session.project)
    theirs, ours = (workspaces.store(each, session.project) for each in (source.session_id, session.id))
    await mirror.require(prepared.commit)
    if forked.tree and not (theirs.folders.store.is_dir() and await theirs.is_complete(forked.tree)):
        raise Refused(GONE)
    # The conversation points to saved output.
    await hand_down(theirs, ours, prepared.commit, forked.tree, logs=True)
    await workspaces.hand_down_approvals(source.session_id, session.id)
    lineage = await _lineage(history, forked.tree, theirs, ours)
    # Made now, or the first run would take the missing checkout for one that had vanished.
    base = Base(prepared.branch, prepared.commit)
    async with workspaces.open(session.id, session.project, base, forked.tree) as workspace:
        await workspace.ready()

    def record(tx: Transaction, _: Run) -> None:
        # Outside the run, which has merged and changed nothing itself.
        for event in (prepared, *lineage):
            log.append(tx, session.id, None, event)

    await journal.commit(record)
    return prepared


async def _lineage(history: History, tree: str | None, theirs: Store, ours: Store) -> list[Event]:
    """What the files are built on. A branch that the source opened stays its own: a fork gets another."""
    adopted, merged, lineage = history.latest(BranchAdopted), history.latest(Merged), lineage_of(history)
    parents = merged.parents if merged else ()
    pushes_to, head = lineage.destination and lineage.destination.branch, lineage.branch_head
    if (
        tree
        and head
        and adopted
        and adopted.destination.branch == pushes_to
        and await _bring(theirs, ours, head)
    ):
        # Or the source's pushes would pass for someone else's, and bring back whatever the fork takes out.
        adopted, parents = adopted.model_copy(update={"commit": head}), lineage.parents
    events: list[Event] = [adopted] if adopted else []
    if tree and merged:
        for commit in parents:
            await _bring(theirs, ours, commit)
        head = adopted.commit if adopted else None
        events.append(Merged(tree=tree, parents=parents, before_run=tree, branch_head=head))
    return [*events, SnapshotTaken(tree=tree)] if tree else events


async def _bring(theirs: Store, ours: Store, commit: str) -> bool:
    """A commit that the source pushed is in its store, and may never reach the mirror."""
    if not await theirs.has(commit):
        return await ours.mirror.obtain(commit)
    await theirs.copy_to(ours, commit)
    return True
