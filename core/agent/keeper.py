"""Keeps the log and the session's files in step: the base, snapshots, rebuilds and output files."""

from dataclasses import dataclass

import structlog

from core.agent.journal import Journal
from core.agent.keepsakes import Keepsakes
from core.artifacts.service import Artifacts
from core.config.secrets import Secrets
from core.errors import ThreadsmithError
from core.sessions import log
from core.sessions.events import CheckoutRebuilt, Noticed, SnapshotTaken
from core.workspace.workspace import Workspace
from storage import runs
from storage.database import Transaction
from storage.runs import Run

MOST_NAMED_LOSSES = 10
PUT_AWAY = (
    "This thread's checkout was put away while idle, and is now back with all its changes. "
    "Ignored files, such as installed packages, and local commits and stashes were not kept."
)

logger = structlog.get_logger()


@dataclass(frozen=True)
class Keeper:
    journal: Journal
    workspace: Workspace
    base_commit: str
    artifacts: Artifacts
    secrets: Secrets

    async def notice_rebuild(self) -> None:
        history = self.journal.history
        if (history.snapshot or history.unsaved) and await self.workspace.ready():
            lost = self.workspace.snapshot_lost
            text = _describe_rebuild(history.unsaved, restored=bool(history.snapshot) and not lost, lost=lost)
            if history.is_put_away and not (lost or history.unsaved):
                text = PUT_AWAY
            await self.journal.record(CheckoutRebuilt(text=text, snapshot_lost=lost))

    async def save(self) -> None:
        """A failure here must not cost the answer."""
        if not (self.journal.history.unsaved or self.journal.history.processes):
            return
        try:
            await self._save_outputs()
            await self._save_snapshot()
        except ThreadsmithError as error:
            await self.journal.record(Noticed(text=f"I couldn't record which files changed. {error}"))

    async def _save_snapshot(self) -> None:
        tree = await self.workspace.snapshot()
        before = self.journal.history.snapshot_before_run or self.base_commit
        changes = [change.model_dump(mode="json") for change in await self.workspace.changes(before, tree)]

        def record(tx: Transaction, run: Run) -> None:
            log.record(tx, runs.update(tx, run.id, changes=changes), SnapshotTaken(tree=tree))

        await self.journal.commit(record)
        await self._save_records(before, tree)

    async def _save_outputs(self) -> None:
        try:
            await self._keepsakes.save_outputs()
        except ThreadsmithError as error:
            text = f"I couldn't attach the output files, which stay in the output folder. {error}"
            await self.journal.record(Noticed(text=self.secrets.redact(text)))

    async def _save_records(self, before: str, tree: str) -> None:
        """The snapshot and the log folder still have all this, so only the operator hears of a failure."""
        try:
            await self._keepsakes.save_logs()
            await self._keepsakes.save_diff(before, tree)
        except ThreadsmithError as error:
            logger.warning("A run's diff and logs were not kept as artifacts", cause=str(error))

    @property
    def _keepsakes(self) -> Keepsakes:
        return Keepsakes(self.journal, self.workspace, self.artifacts, self.secrets)


def _describe_rebuild(unsaved: list[str], *, restored: bool, lost: bool) -> str:
    source = "its last snapshot" if restored else "the commit that it started from"
    text = f"This thread's checkout had vanished, so I rebuilt it from {source}."
    if lost:
        return f"{text} The snapshot was gone too, so all of this thread's earlier changes are lost."
    text += " Ignored files, such as installed packages, and local commits and stashes are lost."
    if unsaved:
        more = f", and {len(unsaved) - MOST_NAMED_LOSSES} more" if len(unsaved) > MOST_NAMED_LOSSES else ""
        text += f" So is whatever these steps changed: {'; '.join(unsaved[:MOST_NAMED_LOSSES])}{more}."
    return text
