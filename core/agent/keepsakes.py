"""Stores what a run leaves behind as private artifacts: its output files, its diff and overlong logs."""

from dataclasses import dataclass
from functools import partial

from anyio import to_thread

from core.agent.journal import Journal
from core.artifacts import removal
from core.artifacts.service import Artifacts, Label
from core.config.secrets import Secrets
from core.sessions import requesters
from core.sessions.events import OutputSaved
from core.workspace.outputs import OutputFile
from core.workspace.walk import seen_layout, walk
from core.workspace.workspace import Workspace
from storage.files import artifacts as rows
from storage.files.artifacts import Artifact

MOST_OUTPUTS = 10
LARGEST_KEPT = 25_000_000


@dataclass(frozen=True)
class Keepsakes:
    journal: Journal
    workspace: Workspace
    artifacts: Artifacts
    secrets: Secrets

    async def save_outputs(self) -> None:
        known = self.journal.history.outputs
        fresh = [file for file in await self.workspace.output_files() if known.get(file.name) != file.sha256]
        for position, file in enumerate(file for file in fresh if file.size):
            is_attached = position < MOST_OUTPUTS and file.size <= LARGEST_KEPT
            blob = (await self._save_output(file)).id if is_attached else None
            await self.journal.record(OutputSaved(name=file.name, sha256=file.sha256, blob=blob))

    async def save_diff(self, before: str, tree: str) -> None:
        """A run that waits is saved more than once, and only its latest diff is kept."""
        origin, latest = f"diff/{self.journal.run.id}", None
        if diff := await self.workspace.diff(before, tree, LARGEST_KEPT):
            latest = (await self._keep(origin, "change.diff", diff.encode())).id
        for earlier in await self._stored(origin):
            if earlier.id != latest:
                await self.journal.database.write(partial(removal.condemn, artifact_id=earlier.id))

    async def save_logs(self) -> None:
        folder = await self.workspace.resolve(str(seen_layout(self.workspace).logs))
        if not (logs := await to_thread.run_sync(walk, folder)):
            return
        known = {each.origin for each in await self._stored() if each.was_stored}
        for found in logs:
            name = found.place.parts[-1]
            # Numbers start again in a rebuilt folder.
            if found.size and (origin := f"log/{name}/{found.size}") not in known:
                await self._keep(
                    origin, f"command-{name}", await self.workspace.read(found.place, LARGEST_KEPT)
                )

    async def _save_output(self, file: OutputFile) -> Artifact:
        content = await self.workspace.read_output(file.name, LARGEST_KEPT)
        name = self.secrets.redact(file.name)
        return await self._keep(
            f"output/{name}", name, await to_thread.run_sync(self.secrets.redact_bytes, content)
        )

    async def _keep(self, origin: str, name: str, content: bytes) -> Artifact:
        owner = requesters.starter(self.journal.run).id
        return await self.artifacts.keep(Label(self.journal.session.id, origin, owner, name), content)

    async def _stored(self, origin: str | None = None) -> list[Artifact]:
        return await self.journal.read(lambda tx, session: rows.of_session(tx, session.id, origin))
