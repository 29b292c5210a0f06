"""Runs checks side by side, in a fresh checkout each time."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from shlex import join

from core.artifacts.errors import ArtifactError
from core.checks.attempts import LONGEST_PROBLEM, Attempt, impossible, unbuilt
from core.checks.execution import Execution, chore
from core.checks.journeys import attempt_journey
from core.checks.ledger import Ledger
from core.config.checks import Check, JourneyCheck
from core.config.journeys import BrowserSettings
from core.config.secrets import Secrets
from core.environment.building import NeedsInstall
from core.environment.environment import WorkspaceCallbacks
from core.environment.plan import Draft, Plan
from core.errors import EnvironmentBroken, WorkspaceError
from core.git.changes import ChangeStatus, FileChange
from core.git.mirror import Base
from core.sessions.verdicts import Remedy
from core.text import headline
from core.workspace.workspace import Workspace
from core.workspace.workspaces import Workspaces

MOST_REVERTED = 200
# With pyproject.toml put back, `uv run` would try to resolve the old dependencies again.
KEEP_DEPENDENCIES = "export UV_FROZEN=1; "


@dataclass(frozen=True)
class Subject:
    tree: str
    reverted: Sequence[FileChange] = ()
    """Files that are put back as the base has them, once setup has run."""
    is_rerun: bool = False


@dataclass(frozen=True)
class Trials:
    workspaces: Workspaces
    secrets: Secrets
    session_id: str
    project: str
    base: Base
    most_at_once: int
    browser: BrowserSettings
    plan: Plan
    """The configured branch's."""
    callbacks: WorkspaceCallbacks | None = None
    ledger: Ledger | None = None
    draft: Draft | None = None

    async def run(self, subject: Subject, checks: Sequence[Check]) -> dict[str, Attempt]:
        """By name. A checkout is made only if the ledger lacks one of them."""
        attempts = {}
        for check in checks:
            if self.ledger and (known := await self.ledger.find(self._name(subject), check)):
                attempts[check.name] = known
        if missing := [check for check in checks if check.name not in attempts]:
            try:
                attempts |= await self._try(subject, missing)
            except WorkspaceError as error:
                attempts |= {
                    check.name: await self._keep(subject, check, *self._broken(error)) for check in missing
                }
        return attempts

    async def _try(self, subject: Subject, checks: Sequence[Check]) -> dict[str, Attempt]:
        slots = asyncio.Semaphore(self.most_at_once)
        journeys = [check for check in checks if isinstance(check, JourneyCheck)]
        commands = [check for check in checks if check not in journeys]
        async with self.workspaces.open_trial(
            self.session_id, self.project, self.base, subject.tree, self.callbacks, self.draft
        ) as trial:
            await trial.start_network()
            # Now, because the time that setup and services take is no check's.
            await trial.provide()
            await self._revert(trial, subject.reverted)
            if (built := await trial.build()) and not built.ok:
                attempt, log = unbuilt(built), f"The build failed.\n{built.output}"
                return {check.name: await self._keep(subject, check, attempt, log) for check in checks}
            async with asyncio.TaskGroup() as group:
                tasks = {c.name: group.create_task(self._attempt(trial, subject, c, slots)) for c in commands}
            # One at a time, because each starts the app on the same port.
            walked = {check.name: await self._attempt(trial, subject, check, slots) for check in journeys}
        return {name: task.result() for name, task in tasks.items()} | walked

    async def _attempt(
        self, trial: Workspace, subject: Subject, check: Check, slots: asyncio.Semaphore
    ) -> Attempt:
        async with slots:
            try:
                attempt, log = await self._execute(trial, subject, check)
            except (WorkspaceError, ArtifactError) as error:
                attempt, log = self._broken(error)
        return await self._keep(subject, check, attempt, log)

    async def _execute(self, trial: Workspace, subject: Subject, check: Check) -> tuple[Attempt, str]:
        if obstacle := (await trial.plan_for(subject.tree, self.draft)).obstacle(check):
            return impossible(obstacle, Remedy.SETUP), obstacle
        if isinstance(check, JourneyCheck):
            album = self.ledger.album if self.ledger else None
            return await attempt_journey(trial, check, self.browser, album, self.secrets)
        return await Execution(
            trial, check, self.secrets, KEEP_DEPENDENCIES if subject.reverted else ""
        ).run()

    async def _revert(self, trial: Workspace, changes: Sequence[FileChange]) -> None:
        if len(changes) > MOST_REVERTED:
            raise WorkspaceError(f"More than {MOST_REVERTED} files that configure the checks were changed.")
        for change in changes:
            if change.status is ChangeStatus.ADDED:
                argv = ["rm", "--", change.path]
            else:
                argv = ["git", "--literal-pathspecs", "checkout", "-q", self.base.commit, "--", change.path]
            await chore(trial, join(argv), f"put back {change.path}")

    def _broken(self, error: WorkspaceError | ArtifactError) -> tuple[Attempt, str]:
        brief, remedy = str(error), None
        if isinstance(error, EnvironmentBroken):
            brief, remedy = error.brief, Remedy.INSTALL if isinstance(error, NeedsInstall) else Remedy.SETUP
        opening = "" if remedy is Remedy.INSTALL else "The environment is broken. "
        problem = opening + headline(self.secrets.redact(brief), LONGEST_PROBLEM)
        return impossible(problem, remedy), self.secrets.redact(str(error))

    async def _keep(self, subject: Subject, check: Check, attempt: Attempt, log: str) -> Attempt:
        return await self.ledger.keep(self._name(subject), check, attempt, log) if self.ledger else attempt

    def _name(self, subject: Subject) -> str:
        reverted = (
            [self.base.commit, *(change.path for change in subject.reverted)] if subject.reverted else []
        )
        return "\0".join([subject.tree, str(subject.is_rerun), *reverted])
