"""Runs checks side by side, in a fresh checkout each time."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field

from core.artifacts.errors import ArtifactError
from core.checks.running.attempts import LONGEST_PROBLEM, Attempt, impossible, unbuilt
from core.checks.running.cache import AttemptCache
from core.checks.running.execution import Execution
from core.checks.running.journeys import attempt_journey
from core.config.checks import Check, JourneyCheck
from core.config.journeys import BrowserSettings
from core.config.secrets import Secrets
from core.environment.building import NeedsInstall
from core.environment.environment import WorkspaceCallbacks
from core.environment.plan import Plan, SetupDraft
from core.errors import EnvironmentBroken, WorkspaceError
from core.git.linked_content import survey
from core.git.mirror import Base
from core.git.snapshots import Store
from core.git.trees import checkout_size
from core.sandbox.watching import Watch
from core.sessions.verdicts import Remedy
from core.text import headline
from core.workspace.workspace import Workspace
from core.workspace.workspaces import Workspaces

ROOM_FOR_OVERLAP = 10
"""Times the checkout's size."""


@dataclass(frozen=True)
class Subject:
    tree: str
    made_from: str | None = None
    """The snapshot that the tree is a variation of. The trial has that one's dependencies."""
    repeat: int = 0
    stop_after: int = 0
    """So many failures answer the question, and a runner that can be told so stops there."""

    @property
    def planned_for(self) -> str:
        return self.made_from or self.tree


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
    cache: AttemptCache | None = None
    draft: SetupDraft | None = None
    changed: Sequence[str] = ()
    """The files for which coverage reports are read."""
    _setting_up: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def store(self) -> Store:
        return self.workspaces.store(self.session_id, self.project)

    async def plan_for(self, tree: str) -> Plan:
        return await self.workspaces.environments(self.project).planner.for_tree(self.plan, self.store, tree)

    async def may_overlap(self) -> bool:
        """Only in sandboxes does each trial have ports and a /tmp of its own."""
        if self.most_at_once < 2 or not self.workspaces.host.sandbox.confined:
            return False
        size = await checkout_size(self.store.mirror.path, self.base.commit)
        return self.workspaces.disk.has_room(ROOM_FOR_OVERLAP * size)

    async def known(self, subject: Subject, checks: Sequence[Check]) -> dict[str, Attempt]:
        """Those that the cache has."""
        if not self.cache:
            return {}
        found = {c.name: await self.cache.find(await self._name(subject, c), c) for c in checks}
        return {name: attempt for name, attempt in found.items() if attempt}

    async def run(self, subject: Subject, checks: Sequence[Check]) -> dict[str, Attempt]:
        """By name. A checkout is made only if the cache lacks one of them."""
        attempts = await self.known(subject, checks)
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
            self.session_id,
            self.project,
            self.base,
            subject.tree,
            self.callbacks,
            self.draft,
            subject.made_from,
        ) as trial:
            await trial.start_network()
            # Now, because the time that setup and services take is no check's. In turn, to install only once.
            async with self._setting_up:
                await trial.provide()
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
        if obstacle := (await trial.plan_for(subject.planned_for, self.draft)).obstacle(check):
            return impossible(obstacle, Remedy.SETUP), obstacle
        if isinstance(check, JourneyCheck):
            screenshots = self.cache.screenshots if self.cache and not subject.made_from else None
            return await attempt_journey(trial, check, self.browser, screenshots, self.secrets)
        # Tests are meant to fail on a variation, which would only alarm whoever watches.
        where = ", on the base commit" if subject.tree == self.base.commit else ""
        watch = None if subject.made_from else Watch(f"Check: {check.name}{where}")
        return await Execution(
            trial, check, self.secrets, _prelude(check, subject), self.changed, watch
        ).run()

    def _broken(self, error: WorkspaceError | ArtifactError) -> tuple[Attempt, str]:
        brief, remedy = str(error), None
        if isinstance(error, EnvironmentBroken):
            brief, remedy = error.brief, Remedy.INSTALL if isinstance(error, NeedsInstall) else Remedy.SETUP
        opening = "" if remedy is Remedy.INSTALL else "The environment is broken. "
        problem = opening + headline(self.secrets.redact(brief), LONGEST_PROBLEM)
        return impossible(problem, remedy), self.secrets.redact(str(error))

    async def _keep(self, subject: Subject, check: Check, attempt: Attempt, log: str) -> Attempt:
        return (
            await self.cache.keep(await self._name(subject, check), check, attempt, log)
            if self.cache
            else attempt
        )

    async def _name(self, subject: Subject, check: Check) -> str:
        """By its files, so that a variation which equals the base has the base's result."""
        base = (await survey(self.store.folders.store, self.base.commit)).tree
        tree, key = (
            base if subject.tree == self.base.commit else subject.tree,
            (await self.plan_for(subject.planned_for)).key,
        )
        # What a thread installed for itself says nothing of another thread's install.
        is_own = key not in (self.plan.key, (await self.plan_for(self.base.commit)).key)
        parts = [tree, str(subject.repeat), str(subject.stop_after), key, self.session_id * is_own]
        return "\0".join([*parts, base * bool(check.coverage)])


def _prelude(check: Check, subject: Subject) -> str:
    """Has pytest and Go name every test, and pytest go on after a file that doesn't load."""
    options = ["--continue-on-collection-errors", *["-o verbosity_test_cases=1"] * (not check.junit)]
    options += [f"--maxfail={subject.stop_after}"] * bool(subject.stop_after)
    go = 'export GOFLAGS="$(go env GOFLAGS) -v"; ' * ("go test" in check.run and " -v" not in check.run)
    return f'export PYTEST_ADDOPTS="{" ".join(options)} ${{PYTEST_ADDOPTS-}}"; {go}'
