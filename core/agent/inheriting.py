"""Gives a fork the base and the files that its source had."""

import asyncio
import shutil

from core.agent.journal import Journal
from core.errors import Refused
from core.sessions import log
from core.sessions.events import Event, Forked, SessionPrepared, SnapshotTaken
from core.sessions.history import History, read_history
from core.sessions.pull_events import BranchAdopted, Merged
from core.workspace.errors import WorkspaceError
from core.workspace.layout import Layout
from core.workspace.mirror import Base
from core.workspace.store import Store
from core.workspace.tenancy import Tenancy
from core.workspace.workspaces import Workspaces
from storage.database import Transaction
from storage.runs import Run

GONE = "The files of the thread that this one was forked from are gone. Start a new thread."


async def prepare_fork(journal: Journal, workspaces: Workspaces, tenancy: Tenancy) -> SessionPrepared | None:
    """None unless the session is a fork."""
    if not (forked := journal.history.latest(Forked)):
        return None
    session, source = journal.session, forked.source
    history = await journal.database.read(lambda tx: read_history(tx, source.session_id, source.through_seq))
    if not (prepared := history.prepared):
        raise Refused(GONE)
    mirror = workspaces.mirror(session.project)
    theirs, ours = (Store(tenancy.folders(each), mirror) for each in (source.session_id, session.id))
    await mirror.require(prepared.commit)
    await _copy(theirs, ours, prepared.commit, forked.tree)
    # Made now, or the first run would take the missing checkout for one that had vanished.
    base = Base(prepared.branch, prepared.commit)
    async with workspaces.open(session.id, session.project, base, forked.tree) as workspace:
        await workspace.ready()

    def record(tx: Transaction, _: Run) -> None:
        # Outside the run, which has merged and changed nothing itself.
        for event in (prepared, *_lineage(history, forked.tree)):
            log.append(tx, session.id, None, event)

    await journal.commit(record)
    return prepared


async def _copy(theirs: Store, ours: Store, base: str, tree: str | None) -> None:
    try:
        await asyncio.to_thread(ours.create, like=base)
        await asyncio.to_thread(_copy_readings, theirs.folders, ours.folders)
    except OSError as error:
        raise WorkspaceError(
            f"Can't copy the files: {error.strerror}. Check the server's data folder."
        ) from None
    if not tree:
        return
    if not (theirs.folders.store.is_dir() and await theirs.is_complete(tree)):
        raise Refused(GONE)
    await theirs.copy_to(ours, tree)
    if (tracked := await theirs.tracked(base)) != base:
        await theirs.copy_to(ours, tracked)
        await ours.note_merge(base, tracked)


def _copy_readings(theirs: Layout, ours: Layout) -> None:
    """The conversation points to attachments and saved output."""
    for old, new in ((theirs.inputs, ours.inputs), (theirs.logs, ours.logs)):
        for path in old.glob("*"):
            if path.is_file() and not (path.is_symlink() or (new / path.name).exists()):
                shutil.copyfile(path, new / path.name)


def _lineage(history: History, tree: str | None) -> list[Event]:
    """What the files are built on. What the source pushed stays its own, so a fork gets its own branch."""
    adopted = history.latest(BranchAdopted)
    events: list[Event] = [adopted] if adopted else []
    if tree and (merged := history.latest(Merged)):
        head = merged.branch_head if adopted else None
        events.append(Merged(tree=tree, parents=merged.parents, before_run=tree, branch_head=head))
    return [*events, SnapshotTaken(tree=tree)] if tree else events
