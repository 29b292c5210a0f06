"""Gets setup and services in place before a workspace's first command, and tracks what is installed."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from core.config.environment import Service
from core.config.secrets import Secrets
from core.environment.lock_files import Locks, locks_of
from core.environment.services import Services
from core.environment.setup import Setup
from core.errors import EnvironmentBroken, WorkspaceError
from core.git.checkout_state import CheckoutState, Facts
from core.git.worktree import Worktree
from core.sandbox.commands import CommandResult
from core.sandbox.launcher import Launcher
from core.sandbox.proxy.gate import Permit, anybody, nobody

MOST_APPROVALS = 200
MOST_NAMED = 10
MOST_RESTARTS = 3
UNAPPROVED = (
    "The lock files differ from the configured branch's ({names}), and installing from them was not "
    "approved, so setup reached only the project's listed hosts. Have the agent call its `setup` tool, "
    "which asks. {failure}"
)


async def _unheard(_: str) -> None:
    return


@dataclass(frozen=True)
class WorkspaceCallbacks:
    """The run that a workspace serves."""

    run_id: str = ""
    permit: Permit = nobody
    show_progress: Callable[[str], Awaitable[None]] = _unheard
    report: Callable[[str], Awaitable[None]] = _unheard


@dataclass(frozen=True)
class Provisions:
    cache: Path
    callbacks: WorkspaceCallbacks
    trial_of: CheckoutState | None = None
    """In a trial, the session's own state."""


class Environment:
    def __init__(self, launcher: Launcher, worktree: Worktree, secrets: Secrets, given: Provisions) -> None:
        self._project = project = launcher.project
        self._worktree, self._state = worktree, worktree.state
        self._callbacks, self._trial_of = given.callbacks, given.trial_of
        self._setup = (
            Setup(project, project.setup, secrets, launcher, worktree, given.cache) if project.setup else None
        )
        self._services = Services(launcher, secrets)
        self._turn = asyncio.Lock()
        self._set_up_for: str | None = None
        self._falls: Counter[str] = Counter()
        self._unstarted = list(project.services)
        self._services_may_write = False
        self._problems: list[str] = []
        self._hinted: str | None = None
        self._looked_at: str | None = None

    async def provide(self, *, read_only: bool) -> list[str]:
        """Returns new problems: the agent's commands run anyway, to look into them. A trial's don't."""
        async with self._turn:
            await self._set_up()
            if not (self._trial_of and self._problems):
                await self._start_services(read_only)
            if self._trial_of and self._problems:
                raise EnvironmentBroken(self._problems[0])
            problems, self._problems = self._problems, []
            return problems

    async def set_up_again(self) -> CommandResult:
        """The caller has a person's, or the policy's, leave to do so with the files as they are."""
        async with self._turn:
            if not (setup := self._setup):
                raise WorkspaceError("This project has no setup.")
            await self._set_up()
            await self._approve(await self._worktree.snapshot())
            async with self._showing("Running the project's setup again…"):
                result = await setup.run_again(anybody)
            if result.ok:
                # Installers rewrite lock files.
                await self._approve(tree := await self._worktree.snapshot())
                await setup.note_done(tree)
                await self._stop_services()
                self._problems = []
            return result

    async def stale_locks(self, tree: str) -> tuple[str, list[str]]:
        """The tree that setup ran on, or would, and the lock files in which `tree` differs from it."""
        store, installed = self._worktree.store, (await self._state.facts()).tree
        if not (installed and await store.has(installed)):
            installed = await store.mirror.trusted_commit(self._worktree.base.commit)
        return installed, (await self._locks(tree)).differences(await self._locks(installed))

    async def newly_stale_locks(self) -> list[str]:
        """Empty until they change again."""
        if not self._setup:
            return []
        if (tree := await self._worktree.snapshot()) == self._looked_at:
            return []
        self._looked_at = tree
        hinted, self._hinted = self._hinted, (await self._locks(tree)).fingerprint
        return [] if hinted == self._hinted else (await self.stale_locks(tree))[1]

    async def _set_up(self) -> None:
        if (base := self._worktree.base.commit) == self._set_up_for:
            return
        facts, run_id = await self._state.facts(), self._callbacks.run_id
        if facts.gaps and not self._trial_of:
            await self._complain("\n".join(facts.gaps[:MOST_NAMED]))
            await self._state.note(gaps=())
        has_failed = run_id and facts.failed_in == run_id
        if self._setup and not has_failed and await self._is_due(facts, base):
            await self._stop_services()
            try:
                async with self._showing("Running the project's setup…"):
                    await (self._set_up_trial(self._setup) if self._trial_of else self._setup.run_trusted())
            except EnvironmentBroken as error:
                await self._complain(str(error))
                await self._state.note(failed_in=run_id)
        self._set_up_for = base

    async def _is_due(self, facts: Facts, base: str) -> bool:
        """A catch-up can bring the configured branch's new dependencies, which may need the secrets."""
        if facts.command != self._project.setup or not facts.base:
            return True
        if facts.base == base:
            return False
        trusted = self._worktree.store.mirror.trusted_commit
        if await self._locks(await trusted(facts.base)) != await self._locks(await trusted(base)):
            return True
        await self._state.note(base=base)
        return False

    async def _set_up_trial(self, setup: Setup) -> None:
        tree = await self._worktree.snapshot()
        _, stale = await self.stale_locks(tree)
        try:
            await setup.run_trusted()
        except EnvironmentBroken:
            # The change may be the very one that mends it.
            if not stale:
                raise
        if not stale:
            return
        approved = (await self._trial_of.facts()).approved if self._trial_of else ()
        is_approved = (await self._locks(tree)).fingerprint in approved
        if not (result := await setup.run_again(anybody if is_approved else nobody)).ok:
            failure, names = setup.failure(result), ", ".join(stale[:MOST_NAMED])
            raise EnvironmentBroken(
                failure if is_approved else UNAPPROVED.format(names=names, failure=failure)
            )

    async def _start_services(self, read_only: bool) -> None:
        if read_only and self._services_may_write and not self._trial_of:
            await self._stop_services()
        for service, why in self._services.take_fallen():
            self._falls[service.name] += 1
            if self._falls[service.name] <= MOST_RESTARTS:
                self._unstarted.append(service)
                await self._complain(why)
            else:
                await self._complain(f"The service {service.name} keeps ending, so it stays down. {why}")
        while self._unstarted:
            self._services_may_write |= not read_only
            await self._start(self._unstarted.pop(0), read_only)

    async def _start(self, service: Service, read_only: bool) -> None:
        try:
            async with self._showing(f"Starting the service {service.name}…"):
                await self._services.start(service, read_only=read_only)
        except EnvironmentBroken as error:
            await self._complain(str(error))

    async def _stop_services(self) -> None:
        await self._services.stop()
        self._unstarted, self._services_may_write = list(self._project.services), False

    async def _approve(self, tree: str) -> None:
        approved = (*(await self._state.facts()).approved, (await self._locks(tree)).fingerprint)
        await self._state.note(approved=approved[-MOST_APPROVALS:])

    async def _locks(self, tree: str) -> Locks:
        return await locks_of(self._worktree.store, tree, self._project.lock_files)

    async def _complain(self, problem: str) -> None:
        self._problems.append(problem)
        await self._callbacks.report(problem)

    @asynccontextmanager
    async def _showing(self, activity: str) -> AsyncIterator[None]:
        await self._callbacks.show_progress(activity)
        try:
            yield
        except EnvironmentBroken as error:
            await self._callbacks.show_progress(str(error).partition("\n")[0])
            raise
        await self._callbacks.show_progress("")
