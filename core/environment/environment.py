"""Gets a checkout ready for its first command: its copy of an environment, its build and its services."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from core.config.secrets import Secrets
from core.environment import building, copies
from core.environment.building import NeedsInstall
from core.environment.environments import INSTALLING, Environments, stale_reads
from core.environment.installer import Installed, OwnInstall
from core.environment.manifests import ManifestDifference
from core.environment.plan import Plan, SetupDraft
from core.environment.prepared import Lease, Prepared, write_record
from core.environment.progress import Progress, showing_time
from core.environment.services import ProjectServices
from core.errors import EnvironmentBroken, FileError, WorkspaceError
from core.git.checkout_state import CheckoutState, Facts
from core.git.worktree import Worktree
from core.sandbox import commands
from core.sandbox.background import Background
from core.sandbox.commands import CommandResult
from core.sandbox.launcher import unheard
from core.sandbox.processes import in_thread
from core.sandbox.proxy.gate import Permit, anybody, nobody
from core.text import some_of

MOST_APPROVALS = 200
MOST_NAMED = 10
UNAPPROVED = (
    "What is to be installed differs from the configured branch's ({names}), and that was not approved. "
    "Have the agent call its `setup` tool, which asks."
)
ASK_AGAIN = "It had no network. Call `setup` again to ask for that."


@dataclass(frozen=True)
class WorkspaceCallbacks:
    """The run that a workspace serves."""

    run_id: str = ""
    permit: Permit = nobody
    show_progress: Progress = unheard
    report: Callable[[str], Awaitable[None]] = unheard


@dataclass(frozen=True)
class Trial:
    tree: str
    planned_for: str
    """The snapshot whose dependencies it has."""
    session: CheckoutState
    draft: SetupDraft | None = None
    """Is tried in place of the project's own recipe, and may reach any public host."""


@dataclass(frozen=True)
class WantedInstall:
    """What the `setup` tool would do with the files as they are."""

    tree: str
    plan: Plan
    is_own: bool
    """It takes an install from the thread's files. Otherwise a fresh copy of the shared one will do."""
    since: str
    """The files from which the present environment was installed."""
    differences: list[ManifestDifference]
    relock: str = ""
    start_from: Prepared | None = None
    """Has the same dependencies, so the install takes no network, and nobody's leave."""


class Environment:
    def __init__(
        self,
        environments: Environments,
        worktree: Worktree,
        background: Background,
        secrets: Secrets,
        session_id: str,
        callbacks: WorkspaceCallbacks,
        trial: Trial | None = None,
    ) -> None:
        self._environments, self._installer = environments, environments.installer
        self._worktree, self._launcher, self._state = worktree, worktree.launcher, worktree.state
        self._background, self._secrets, self._session_id = background, secrets, session_id
        self.callbacks, self._trial = callbacks, trial
        self._services = ProjectServices(self._launcher, secrets)
        self._turn = asyncio.Lock()
        self._lease: Lease | None = None
        self._plans: dict[str, Plan] = {}
        self._is_attached = False
        self._provided_for: tuple[str, str] | None = None
        self._problems: list[EnvironmentBroken] = []
        self._stale: list[str] = []
        """In a trial: changed files that a written setup read. That setup is then the build too."""
        self._hinted: str | None = None
        self._looked_at: str | None = None

    async def plan(self) -> Plan:
        """The configured branch's, as of this checkout's base. A new setup counts from the next run."""
        base = self._worktree.base.commit
        if not (known := self._plans.get(base)) or known.error:
            known = self._plans[base] = await self._environments.planner.trusted(base)
        return known

    async def plan_for(self, tree: str, draft: SetupDraft | None = None) -> Plan:
        return await self._environments.planner.for_tree(await self.plan(), self._worktree.store, tree, draft)

    async def attach(self) -> None:
        """Brings back what an earlier run installed, for the file tools. It installs nothing."""
        if not self._is_attached:
            async with self._turn:
                await self._attach()

    async def provide(self, *, read_only: bool) -> list[str]:
        """Returns new problems: the agent's commands run anyway, to look into them. A trial's don't."""
        async with self._turn:
            plan = await self._plan_in_force()
            if self._provided_for != (wanted := (plan.fingerprint, self._worktree.base.commit)):
                await self._services.replace(plan.services)
                await self._set_up(plan)
                self._provided_for = wanted
            if not (self._trial or read_only):
                await self._build_once(plan)
            if not (self._trial and self._problems):
                show = self.callbacks.show_progress
                async for problem in self._services.provide(show, read_only=read_only and not self._trial):
                    await self._complain(problem)
            if self._trial and self._problems:
                raise self._problems[0]
            problems, self._problems = self._problems, []
            return list(map(str, problems))

    async def build(self) -> CommandResult | None:
        """On the files as they are. None if the project has no build."""
        plan = await self._plan_in_force()
        if self._stale:
            return await building.build_by_setup(plan, self._worktree, self._installer, self._stale)
        return await building.build(plan, self._worktree, self._secrets) if plan.build else None

    async def wanted(self) -> WantedInstall:
        trusted, tree, facts = await self.plan(), await self._worktree.snapshot(), await self._state.facts()
        plan, installed = await self.plan_for(tree), await self._installed_plan()
        differences = list(plan.manifests.since(installed.manifests))
        wanted = WantedInstall(tree, plan, True, installed.tree, differences)
        shared = await self._environments.find_shared(trusted) if plan.key == trusted.key else None
        is_usual = plan.key == trusted.key and not (
            await self._stale_reads(shared, tree) if shared else facts.failure
        )
        if is_usual or not plan.setup:
            return replace(wanted, is_own=False)
        if plan.key not in (trusted.key, facts.failed_offline) and (like := await self._like(plan, trusted)):
            return replace(wanted, start_from=like)
        changed = {each.path for each in plan.manifests.since(trusted.manifests)}
        # With nothing changed, the configured branch's own lock file may be what is wrong.
        return replace(
            wanted, relock=plan.inference.relock(changed or (() if shared else plan.manifests.files))
        )

    async def install(self, wanted: WantedInstall) -> Installed | None:
        """The caller has a person's, or the policy's, leave for `wanted`. Raises EnvironmentBroken."""
        async with self._turn:
            trusted, own, installed = await self.plan(), replace(wanted.plan, tree=wanted.tree), None
            prepared: Prepared | None
            if wanted.start_from:
                try:
                    installed = await self._install_offline(own, wanted.start_from)
                except EnvironmentBroken as error:
                    raise EnvironmentBroken(f"{error.brief} {ASK_AGAIN}", details=error.details) from None
                prepared = installed.prepared
            elif wanted.is_own:
                await self._approve(own)
                installed = await self._install_own(own, anybody, wanted.relock)
                prepared = await self._take_lock_files(installed)
            else:
                prepared = await self._shared(trusted) if own.setup else None
            await self._hand_out(prepared, trusted)
            self._provided_for, self._problems = None, []
        return installed

    async def newly_changed_dependencies(self) -> list[str]:
        """The manifests that differ from those installed. Empty until they change again."""
        if not (await self.plan()).setup or (tree := await self._worktree.snapshot()) == self._looked_at:
            return []
        self._looked_at, plan = tree, await self.plan_for(tree)
        hinted, self._hinted = self._hinted, plan.key
        return (
            []
            if hinted == plan.key
            else plan.manifests.changed_files((await self._installed_plan()).manifests)
        )

    async def resume(self) -> None:
        """For a checkout that an earlier run left, before anything else touches it."""
        await building.tidy_after_build(self._worktree)
        await self._forget_failure()

    async def _forget_failure(self) -> None:
        """Each run gives a setup that failed another try."""
        if self.callbacks.run_id and (await self._state.facts()).failed_in not in (
            None,
            self.callbacks.run_id,
        ):
            await self._state.note(failed_in=None, failure=None)

    def close(self) -> None:
        if self._lease:
            self._lease.close()

    async def _plan_in_force(self) -> Plan:
        return await (
            self.plan_for(self._trial.planned_for, self._trial.draft) if self._trial else self.plan()
        )

    async def _installed_plan(self) -> Plan:
        tree = (await self._state.facts()).own_tree
        return await (self.plan_for(tree) if tree and await self._worktree.store.has(tree) else self.plan())

    async def _attach(self) -> None:
        if self._is_attached:
            return
        facts = await self._state.facts()
        # Without a sandbox, a copy's paths lead through a link beside its environment.
        if facts.environment and (facts.is_layered or not self._launcher.is_confined):
            prepared = await asyncio.to_thread(self._environments.prepared_store.get, facts.environment)
            if not (
                prepared
                and self._hold(prepared)
                and (not facts.is_layered or await self._installer.copier.lay_under(prepared, self._launcher))
            ):
                await self._state.note(environment=None, planned=None)
        self._is_attached = True

    async def _set_up(self, plan: Plan) -> None:
        await self._attach()
        facts, planned = await self._state.facts(), f"{plan.key} {self._worktree.base.commit}"
        if facts.gaps and not self._trial:
            await self._complain(EnvironmentBroken("\n".join(facts.gaps[:MOST_NAMED])))
            await self._state.note(gaps=())
        if not self._trial and (news := [each for each in plan.remarks if each not in facts.told]):
            await self._complain(EnvironmentBroken("\n".join(news[:MOST_NAMED])))
            await self._state.note(told=tuple(plan.remarks))
        if facts.environment and facts.image != plan.image_digest:
            # Even if no other can be installed: it was made for other programs and libraries.
            await self._background.stop()
            await copies.clear_away(self._worktree)
            facts = await self._state.facts()
        try:
            await self._installer.equip(self._launcher, plan, facts.programs)
            if self._trial:
                await self._set_up_trial(plan, self._trial)
            elif facts.planned != planned and (plan.setup or facts.installed):
                await self._set_up_thread(plan, facts)
        except EnvironmentBroken as error:
            await self._complain(error)

    async def _set_up_thread(self, plan: Plan, facts: Facts) -> None:
        if facts.failure and facts.failure[0] == plan.key:
            return
        tree = await self._worktree.snapshot() if facts.approved or facts.own_tree else plan.tree
        own = await self.plan_for(tree)
        is_changed = bool(own.setup) and own.key != plan.key
        prepared = await self._find_own(own, tree, exactly=False) if is_changed else None
        if not prepared and is_changed and own.key in facts.approved:
            prepared = (await self._install_own(replace(own, tree=tree), anybody)).prepared
        if not prepared and plan.setup:
            prepared = await self._shared(plan)
        if prepared and prepared.id == facts.environment:
            await self._state.note(planned=f"{plan.key} {self._worktree.base.commit}", is_built=False)
        else:
            await self._hand_out(prepared, plan)

    async def _set_up_trial(self, plan: Plan, trial: Trial) -> None:
        if plan.error:
            raise EnvironmentBroken(plan.error)
        if not plan.setup:
            return
        trusted = await self.plan()
        if plan.key != trusted.key:
            found = await self._find_own(plan, trial.planned_for, exactly=False)
            prepared = found or await self._install_for_trial(
                replace(plan, tree=trial.planned_for), trusted, trial
            )
        else:
            prepared = await self._shared_or_own(plan, trusted, trial.planned_for)
        await self._hand_out(prepared, plan)
        self._stale = [] if plan.build else await self._stale_reads(prepared, trial.tree)

    async def _shared_or_own(self, plan: Plan, trusted: Plan, tree: str) -> Prepared:
        try:
            shared = await self._shared(trusted)
        except EnvironmentBroken:
            # The change may be the very one that mends it.
            if tree != trusted.tree and (own := await self._find_own(plan, tree, exactly=False)):
                return own
            raise
        is_stale = await self._stale_reads(shared, tree)
        return (await self._find_own(plan, tree, exactly=True) if is_stale else None) or shared

    async def _install_for_trial(self, plan: Plan, trusted: Plan, trial: Trial) -> Prepared:
        if trial.draft or plan.key in (await trial.session.facts()).approved:
            return (await self._install_own(plan, anybody)).prepared
        try:
            if like := await self._like(plan, trusted):
                return (await self._install_offline(plan, like)).prepared
            return (await self._install_own(plan, nobody)).prepared
        except EnvironmentBroken as error:
            names = some_of(plan.manifests.changed_files(trusted.manifests), MOST_NAMED)
            line = UNAPPROVED.format(names=names or "in how it is installed")
            raise NeedsInstall(line, details=f"\nWith only the listed hosts: {error}") from None

    async def _like(self, plan: Plan, trusted: Plan) -> Prepared | None:
        """An environment with the same dependencies."""
        if plan.needs == trusted.needs:
            return await self._environments.find_shared(trusted)
        stored = await asyncio.to_thread(self._environments.prepared_store.all)
        wanted = (self._session_id, plan.needs)
        return next((each for each in stored if (each.record.owner, each.record.needs) == wanted), None)

    async def _shared(self, plan: Plan) -> Prepared:
        """A run tries it once, for its thread and all its trials."""
        session = self._trial.session if self._trial else self._state
        if (failure := (await session.facts()).failure) and failure[0] == plan.key:
            if found := await self._environments.find_shared(plan):
                return found
            raise EnvironmentBroken(failure[1], details=failure[2])
        try:
            return await self._environments.shared(plan, self.callbacks.show_progress)
        except EnvironmentBroken as error:
            if run_id := self.callbacks.run_id:
                await session.note(failed_in=run_id, failure=(plan.key, error.brief, error.details))
            raise

    async def _find_own(self, plan: Plan, tree: str, *, exactly: bool) -> Prepared | None:
        found = await asyncio.to_thread(
            self._environments.prepared_store.matching, plan.key, self._session_id
        )
        fresh = [each for each in found if not await self._stale_reads(each, tree)]
        return next(iter(fresh if exactly else fresh or found), None)

    async def _install_own(self, plan: Plan, permit: Permit, relock: str = "") -> Installed:
        start_from, trusted = None, await self.plan()
        if (
            self._launcher.project.setup_secrets
            and trusted.setup
            and trusted.image_digest == plan.image_digest
        ):
            with suppress(EnvironmentBroken):
                start_from = await self._shared(trusted)
        worktree = self._worktree
        own = OwnInstall(self._session_id, worktree.store, worktree.base, permit, relock, start_from)
        async with showing_time(INSTALLING, self.callbacks.show_progress):
            return await self._installer.install(plan, own)

    async def _install_offline(self, plan: Plan, like: Prepared) -> Installed:
        """For what downloads nothing, such as a new entry point."""
        worktree = self._worktree
        own = OwnInstall(self._session_id, worktree.store, worktree.base, nobody, "", like, is_offline=True)
        try:
            async with showing_time(INSTALLING, self.callbacks.show_progress):
                return await self._installer.install(plan, own)
        except EnvironmentBroken:
            await (self._trial.session if self._trial else self._state).note(failed_offline=plan.key)
            raise

    async def _take_lock_files(self, installed: Installed) -> Prepared:
        """The environment is then one for the files with those lock files."""
        for path, content in installed.lock_files.items():
            await in_thread(self._worktree.folder.replace, tuple(path.split("/")), content)
        tree = await self._worktree.snapshot()
        await self._approve(plan := await self.plan_for(tree))
        record = installed.prepared.record.model_copy(
            update={"key": plan.key, "needs": plan.needs, "tree": tree}
        )
        await in_thread(write_record, prepared := replace(installed.prepared, record=record))
        return prepared

    async def _hand_out(self, prepared: Prepared | None, plan: Plan) -> None:
        if prepared and not self._hold(prepared):
            raise EnvironmentBroken("The environment was removed just now, to make room. Try again.")
        # What still runs would go on seeing the earlier one.
        await self._services.replace(plan.services)
        await self._background.stop()
        await copies.clear_away(self._worktree)
        self._is_attached, is_layered = True, False
        if prepared:
            is_layered = await self._installer.copier.hand_out(prepared, self._worktree)
            await self._outdate_products(prepared.record.tree)
        programs = prepared.record.programs if prepared else ()
        await self._installer.equip(self._launcher, plan, programs)
        await self._state.note(
            environment=prepared and prepared.id,
            planned=f"{plan.key} {self._worktree.base.commit}",
            own_tree=prepared.record.tree if prepared and prepared.record.owner else None,
            image=plan.image_digest,
            installed_at=time.time(),
            is_layered=is_layered,
            is_built=False,
            programs=programs,
        )

    def _hold(self, prepared: Prepared) -> bool:
        if lease := prepared.lease():
            self.close()
            self._lease = lease
        return bool(lease)

    async def _outdate_products(self, tree: str) -> None:
        """Otherwise `make` takes what setup built for newer than the edits that it never saw."""
        now = self._trial.tree if self._trial else await self._worktree.snapshot()
        with suppress(WorkspaceError):
            changes = await self._worktree.store.changes(tree, now)
            await asyncio.to_thread(self._touch, [change.path for change in changes])

    def _touch(self, paths: list[str]) -> None:
        for path in paths:
            with suppress(FileError, OSError), self._worktree.folder.open(tuple(path.split("/"))) as file:
                os.utime(file.fileno())

    async def _build_once(self, plan: Plan) -> None:
        """So that the agent's first tests find what they load."""
        if (
            not plan.build
            or (facts := await self._state.facts()).is_built
            or (plan.setup and not facts.planned)
        ):
            return
        # Without a sandbox, nobody has agreed to running what the agent may have put in the build.
        store = self._worktree.store
        if not self._launcher.is_confined and await store.changes(plan.tree, await self._worktree.snapshot()):
            await self._state.note(is_built=True)
            return
        async with showing_time("Building the project…", self.callbacks.show_progress):
            result = await building.build_unseen(plan, self._worktree, self._secrets)
        if not result.ok:
            self._problems.append(EnvironmentBroken(commands.describe_failure("The project's build", result)))

    async def _stale_reads(self, prepared: Prepared, tree: str) -> list[str]:
        return await stale_reads(prepared, self._worktree.store.folders.store, tree)

    async def _approve(self, plan: Plan) -> None:
        approved = (*(await self._state.facts()).approved, plan.key)
        await self._state.note(approved=approved[-MOST_APPROVALS:])

    async def _complain(self, problem: EnvironmentBroken) -> None:
        self._problems.append(problem)
        await self.callbacks.report(problem.brief)
