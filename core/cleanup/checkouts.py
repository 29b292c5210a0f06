"""Puts idle checkouts away: their work is saved first, and the next reply brings it back."""

import asyncio
from collections.abc import AsyncIterator, Callable, Collection
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from core.cleanup.report import NotRemoved, Swept
from core.errors import ThreadsmithError, WorkspaceError
from core.git.change import Change
from core.git.outgoing import find_unfit, new_versions
from core.sessions import log
from core.sessions.changes import current_change
from core.sessions.events import CheckoutPutAway, SnapshotTaken
from core.sessions.handover import Handover, Write
from core.sessions.history import History, read_history
from core.workspace.session_lock import Occupied, SessionLock
from core.workspace.workspaces import Workspaces
from storage.database import Database, Transaction
from storage.upkeep import retention
from storage.work import runs, sessions
from storage.work.sessions import Session


@dataclass(frozen=True)
class IdleCheckouts:
    database: Database
    workspaces: Workspaces
    session_lock: SessionLock
    idle_after: timedelta
    projects: Collection[str]
    handover: Handover

    async def sweep(
        self, *, dry_run: bool, is_short: Callable[[], bool] | None = None
    ) -> AsyncIterator[Swept]:
        """While room is short, one that is merely not in use goes too, the longest unused first."""
        is_short = is_short or self.workspaces.disk.is_low
        present = set(await asyncio.to_thread(list, self.session_lock.with_checkouts()))
        now, resting = await self.database.read(lambda tx: (tx.now, retention.resting(tx, present)))
        unanswerable = await self.database.read(retention.silent_sessions)
        for session in resting:
            is_over = session.id in unanswerable or session.parent_id
            is_idle = is_over or now - session.active_at >= self.idle_after.total_seconds()
            if not (is_idle or is_short()) or not await self.handover.holds(session.id):
                continue
            try:
                if dry_run or await self._put_away(session):
                    yield f"checkout of {session.id} ({'idle' if is_idle else 'the disk is low'})"
            except (ThreadsmithError, OSError) as error:
                yield NotRemoved(f"checkout of {session.id}", str(error))
            except Occupied:
                continue

    async def _put_away(self, session: Session) -> bool:
        async with self.session_lock.hold(session.id, wait=False):
            history = await self.database.read(lambda tx: read_history(tx, session.id))
            if not (history.change and self.session_lock.folders(session.id).checkout.is_dir()):
                return False
            change = await self._save(session, history, history.change)
            note_upload = await self._upload(session, history, change)
            if not await self.database.write(partial(_record, session, change, note_upload)):
                return False
            folders = self.session_lock.folders(session.id)
            await asyncio.to_thread(self.session_lock.discard, folders.checkout, folders.home, folders.tmp)
        await self.session_lock.empty_trash()
        return True

    async def _save(self, session: Session, history: History, last: Change) -> Change:
        if session.parent_id:
            # A sub-agent has only one run, and all that counts of it is in its last snapshot.
            return last
        if session.project not in self.projects and not history.unsaved:
            # No sandbox can be made for a project that has left the config, and its runs' work is saved.
            return last
        async with self.workspaces.open(session.id, session.project, last.base, last) as workspace:
            change = await current_change(workspace, history)
            versions = await new_versions(workspace.store, change, [])
            if unsaved := (await find_unfit(workspace.worktree, change, versions)).linked:
                raise WorkspaceError(f"a snapshot wouldn't hold the change to {unsaved[0]}")
            return change

    async def _upload(self, session: Session, history: History, change: Change) -> Write:
        if session.parent_id or session.project not in self.projects:
            return lambda _: None
        return await self.handover.save(session, history, change)


def _record(session: Session, change: Change, note_upload: Write, tx: Transaction) -> bool:
    if sessions.lock(tx, session.id).last_seq != session.last_seq or runs.active(tx, session.id):
        return False
    log.append(tx, session.id, None, SnapshotTaken(tree=change.tree, change=change))
    log.append(tx, session.id, None, CheckoutPutAway())
    note_upload(tx)
    # Tidying up is no activity: it must not put off the session's own end.
    sessions.update(tx, session.id, active_at=session.active_at)
    return True
