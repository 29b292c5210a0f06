"""A session's whole change, as of its last snapshot. It needs no run and no checkout."""

from dataclasses import dataclass

from core.sessions.handover import Handover
from core.sessions.history import read_history
from core.workspace.workspaces import Workspaces
from storage.database import Database
from storage.sessions import Session

LONGEST_DIFF = 2_000_000


@dataclass(frozen=True)
class Changes:
    database: Database
    workspaces: Workspaces
    handover: Handover

    async def diff(self, session: Session) -> str:
        history = await self.database.read(lambda tx: read_history(tx, session.id))
        if not history.prepared:
            return ""
        await self.handover.fetch_snapshots(session, history)
        prepared = history.prepared
        return await self.workspaces.diff(
            session.id,
            session.project,
            prepared.change_base,
            history.snapshot or prepared.commit,
            LONGEST_DIFF,
        )
