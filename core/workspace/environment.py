"""Gets setup and services in place before a workspace's first command, and tracks what is installed."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from core.config.environment import Service
from core.config.secrets import Secrets
from core.workspace.commands import CommandResult
from core.workspace.errors import EnvironmentBroken, WorkspaceError
from core.workspace.gate import Permit, anybody, nobody
from core.workspace.launcher import Launcher
from core.workspace.ledger import Ledger
from core.workspace.locks import Locks, locks_of
from core.workspace.services import Services
from core.workspace.setup import Setup
from core.workspace.worktree import Worktree

MOST_APPROVALS = 200
MOST_NAMED = 10
UNAPPROVED = (
    "The lock files differ from the configured branch's ({names}), and running setup with them was not "
    "approved, so it reached only the project's listed hosts. The `setup` tool asks for that. {failure}"
)


async def _unheard(_: str) -> None:
    return


@dataclass(frozen=True)
class Overseer:
    """The run that a workspace serves."""

    run_id: str = ""
    permit: Permit = nobody
    show_progress: Callable[[str], Awaitable[None]] = _unheard
    report: Callable[[str], Awaitable[None]] = _unheard


@dataclass(frozen=True)
class Provisions:
    cache: Path
    overseer: Overseer
    trial_of: Ledger | None = None
    """In a trial, the session's own ledger."""


class Environment:
    def __init__(self, launcher: Launcher, worktree: Worktree, secrets: Secrets, given: Provisions) -> None:
        self._project = project = launcher.project
        self._worktree, self._ledger = worktree, worktree.ledger
        self._overseer, self._trial_of = given.overseer, given.trial_of
        self._setup = (
            Setup(project, project.setup, secrets, launcher, worktree, given.cache) if project.setup else None
        )
        self._services = Services(launcher, secrets)
        self._turn = asyncio.Lock()
        self._is_set_up = False
        self._unstarted = list(project.services)
        self._services_may_write = False
        self._problems: list[str] = []
        self._hinted: str | None = None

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
                await self._ledger.note(command=setup.command, tree=tree, failed_in=None)
                await self._stop_services()
                self._problems = []
            return result

    async def stale_locks(self, tree: str) -> tuple[str, list[str]]:
        """The tree that setup ran on, or would, and the lock files in which `tree` differs from it."""
        store, installed = self._worktree.store, (await self._ledger.facts()).tree
        if not (installed and await store.has(installed)):
            installed = await store.mirror.trusted_commit(self._worktree.base.commit)
        return installed, (await self._locks(tree)).differences(await self._locks(installed))

    async def newly_stale_locks(self) -> list[str]:
        """Empty until they change again."""
        if not self._setup:
            return []
        tree = await self._worktree.snapshot()
        hinted, self._hinted = self._hinted, (await self._locks(tree)).fingerprint
        return [] if hinted == self._hinted else (await self.stale_locks(tree))[1]

    async def _set_up(self) -> None:
        if self._is_set_up:
            return
        facts, run_id = await self._ledger.facts(), self._overseer.run_id
        if facts.gaps and not self._trial_of:
            await self._complain("\n".join(facts.gaps[:MOST_NAMED]))
            await self._ledger.note(gaps=())
        if (
            self._setup
            and facts.command != self._setup.command
            and not (run_id and facts.failed_in == run_id)
        ):
            try:
                async with self._showing("Running the project's setup…"):
                    await (self._set_up_trial(self._setup) if self._trial_of else self._setup.run_trusted())
            except EnvironmentBroken as error:
                await self._complain(str(error))
                await self._ledger.note(failed_in=run_id)
        self._is_set_up = True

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
            await self._complain(why)
            self._unstarted.append(service)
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
        approved = (*(await self._ledger.facts()).approved, (await self._locks(tree)).fingerprint)
        await self._ledger.note(approved=approved[-MOST_APPROVALS:])

    async def _locks(self, tree: str) -> Locks:
        return await locks_of(self._worktree.store, tree, self._project.lock_files)

    async def _complain(self, problem: str) -> None:
        self._problems.append(problem)
        await self._overseer.report(problem)

    @asynccontextmanager
    async def _showing(self, activity: str) -> AsyncIterator[None]:
        await self._overseer.show_progress(activity)
        try:
            yield
        except EnvironmentBroken as error:
            await self._overseer.show_progress(str(error).partition("\n")[0])
            raise
        await self._overseer.show_progress("")
