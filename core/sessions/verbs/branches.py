"""Refuses a session on a branch that its repository doesn't have, since it could never run."""

from dataclasses import dataclass

from core.errors import Refused
from core.workspace.workspaces import Workspaces
from storage.database import Transaction
from storage.work.sessions import Session


@dataclass(frozen=True)
class Branches:
    workspaces: Workspaces

    def require(self, tx: Transaction, session: Session) -> None:
        """Call it in the transaction that started the session, so that only the project's users are told."""
        if not (branch := session.branch):
            return
        mirror = self.workspaces.mirror(session.project)
        if fault := tx.outside(("branch", session.project, branch), lambda _: mirror.branch_fault(branch)):
            raise Refused(fault)
