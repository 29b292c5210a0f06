"""Works one claimed run until it ends or needs a person."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from core.agent.extras import Extras
from core.agent.gateway import Gateway
from core.agent.inheriting import prepare_fork
from core.agent.journal import Journal
from core.agent.keeper import Keeper
from core.agent.lingering import Lingering, notice_lost_processes, stop_processes
from core.agent.loop import Answer, Loop
from core.agent.overseer import oversee
from core.agent.pictures import Pictures
from core.agent.preparing import inherit, is_unstarted_subagent, prepare
from core.agent.showing import Showing
from core.agent.steps import Stepper
from core.agent.stopping import Stopped, StopSignal
from core.agent.subagents.adoption import Adopter
from core.agent.subagents.roles import tools_for
from core.agent.subagents.supervisor import Supervisor
from core.agent.verifying import Verifier
from core.artifacts.service import Artifacts
from core.checks.checker import Checker
from core.config.secrets import Secrets
from core.errors import ThreadsmithError
from core.forges.forges import Forges
from core.models.models import Models
from core.sessions.events import Forked, SessionPrepared
from core.sessions.governance import Governance
from core.sessions.handover import Handover
from core.sessions.lifecycle import Lifecycle
from core.sessions.needs import Need, Subagents
from core.skills.library import Library
from core.tools.tool import Tool
from core.workspace.mirror import Base
from core.workspace.tenancy import Tenancy
from core.workspace.workspace import Workspace
from core.workspace.workspaces import Workspaces
from storage.database import Transaction
from storage.runs import Run, RunStatus

Exit = Answer | Need | Subagents | ThreadsmithError | Stopped
Drive = Callable[[Loop], Awaitable[Exit]]


@dataclass(frozen=True)
class Agent:
    governance: Governance
    lifecycle: Lifecycle
    workspaces: Workspaces
    tenancy: Tenancy
    models: Models
    tools: Mapping[str, Tool[Any]]
    artifacts: Artifacts
    checker: Checker
    extras: Extras
    secrets: Secrets
    forges: Forges
    handover: Handover
    lingering: Lingering
    skills: Library
    drive: Drive = Loop.run

    async def work(self, journal: Journal, stop: StopSignal) -> None:
        try:
            async with self.tenancy.hold(journal.session_id, wait=True):
                way_out = await self._work_in_checkout(journal, stop)
        except (ThreadsmithError, Stopped) as error:
            way_out = error
        await journal.commit(lambda tx, run: self._leave(tx, run, way_out))

    async def _work_in_checkout(self, journal: Journal, stop: StopSignal) -> Exit:
        await journal.read(self.governance.policy)
        if journal.run.stopped_by:
            stop.give()
        if not (prepared := journal.history.prepared):
            async with stop.honoured():
                if forked := journal.history.latest(Forked):
                    await self.handover.borrow(forked.source.session_id)
                prepared = await prepare_fork(journal, self.workspaces)
                prepared = prepared or await prepare(
                    journal, self.workspaces, self.forges, self.secrets, self.skills
                )
        is_new, parent_id = is_unstarted_subagent(journal), journal.session.parent_id
        if parent_id and (is_new or not await self.handover.holds(journal.session_id)):
            async with stop.honoured():
                await self.handover.borrow(parent_id)
                await inherit(journal, prepared, self.workspaces)
        session, base = journal.session, Base(prepared.branch, prepared.commit)
        overseer = oversee(journal, self.governance, self.secrets)
        arrival = await self.handover.arrive(session, journal.history, lambda it: journal.record(also=[it]))
        tree = arrival.tree if arrival else journal.history.snapshot
        opener = partial(self.workspaces.open, session.id, session.project, base, tree)
        async with self.lingering.workspace(journal, overseer, opener) as workspace:
            keeper = Keeper(journal, workspace, base.commit, self.artifacts, self.secrets, self.handover)
            if not is_new:
                await keeper.notice_rebuild(arrival)
            await notice_lost_processes(journal, workspace)
            try:
                loop = await self._loop(journal, workspace, prepared, keeper, stop)
                await loop.supervisor.recover()
                async with stop.honoured():
                    way_out: Exit = await self.drive(loop)
            except (ThreadsmithError, Stopped) as error:
                way_out = error
            if journal.run.stopped_by or isinstance(way_out, Answer | ThreadsmithError | Stopped):
                await stop_processes(journal, workspace)
            await keeper.save()
            return way_out

    async def _loop(
        self,
        journal: Journal,
        workspace: Workspace,
        prepared: SessionPrepared,
        keeper: Keeper,
        stop: StopSignal,
    ) -> Loop:
        tools = tools_for(prepared.assignment, {**self.tools, **await self.extras.tools(journal)})
        pictures = Pictures(journal, self.artifacts)
        gateway = Gateway(
            tools,
            journal,
            workspace,
            self.governance,
            self.secrets,
            stop,
            pictures,
            keeper.checkpoint,
            self.extras,
        )
        inputs_dir = self.workspaces.inputs_dir(journal.session.id)
        stepper = Stepper(
            journal,
            gateway,
            workspace,
            prepared,
            inputs_dir,
            self.models,
            self.governance,
            self.secrets,
            keeper.fetch_inputs,
        )
        verifier = Verifier(journal, keeper, workspace, self.checker, self.governance, self.secrets)
        showing = Showing(journal, workspace, self.checker, self.governance)
        adopter = Adopter(journal, keeper, workspace, self.workspaces, self.governance, self.secrets, stop)
        return Loop(
            journal, gateway, stepper, verifier, self.governance, showing, Supervisor(journal, adopter)
        )

    def _leave(self, tx: Transaction, run: Run, way_out: Exit) -> None:
        if isinstance(way_out, Answer):
            # A Stop that lands this late has nothing left to stop, and the answer is worth having.
            self.lifecycle.end(tx, run.id, RunStatus.DONE, way_out.text)
        elif run.stopped_by or isinstance(way_out, Stopped):
            self.lifecycle.end(tx, run.id, RunStatus.CANCELLED, "")
        elif isinstance(way_out, ThreadsmithError):
            self.lifecycle.end(tx, run.id, RunStatus.FAILED, self.secrets.redact(str(way_out)))
        else:
            self.lifecycle.park(tx, run, way_out)
