"""Works one claimed run until it ends or needs a person."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial

from core.agent.assembly import Assembly
from core.agent.explaining import explain_omissions
from core.agent.journal import Journal
from core.agent.keeper import Keeper
from core.agent.lingering import Lingering, notice_lost_processes, stop_processes
from core.agent.loop import Answer, Loop
from core.agent.preparing import Preparer, is_unstarted_subagent
from core.agent.rebuilding import Rebuilding
from core.agent.stopping import Stopped, StopSignal
from core.agent.workspace_callbacks import callbacks_for
from core.artifacts.service import Artifacts
from core.config.secrets import Secrets
from core.errors import ThreadsmithError
from core.git.mirror import Base
from core.sessions.events import SessionPrepared
from core.sessions.governance import Governance
from core.sessions.handover import Handover
from core.sessions.lifecycle import Lifecycle
from core.sessions.needs import Need, Subagents
from core.sessions.proposals import untold_refusal
from core.workspace.session_lock import SessionLock
from core.workspace.workspaces import Workspaces
from storage.database import Transaction
from storage.work.runs import Run, RunStatus

Exit = Answer | Need | Subagents | ThreadsmithError | Stopped
Drive = Callable[[Loop], Awaitable[Exit]]


@dataclass(frozen=True)
class Agent:
    governance: Governance
    lifecycle: Lifecycle
    workspaces: Workspaces
    session_lock: SessionLock
    artifacts: Artifacts
    secrets: Secrets
    handover: Handover
    lingering: Lingering
    preparer: Preparer
    assembly: Assembly
    drive: Drive

    async def work(self, journal: Journal, stop: StopSignal) -> None:
        try:
            async with self.session_lock.hold(journal.session_id, wait=True):
                way_out = await self._work_in_checkout(journal, stop)
        except (ThreadsmithError, Stopped) as error:
            way_out = error
        await journal.commit(lambda tx, run: self._leave(tx, run, way_out))

    async def _work_in_checkout(self, journal: Journal, stop: StopSignal) -> Exit:
        await journal.read(self.governance.policy)
        if journal.run.stopped_by:
            stop.give()
        prepared = await self.preparer.prepare(journal, stop)
        async with self._checkout(journal, prepared) as keeper:
            way_out = await self._drive(keeper, prepared, stop)
            if is_over := journal.run.stopped_by or isinstance(way_out, Answer | ThreadsmithError | Stopped):
                await stop_processes(journal, keeper.workspace)
            await keeper.save()
            if is_over:
                await explain_omissions(journal, keeper.workspace, self.secrets)
                if refused := untold_refusal(journal.history, journal.run.id):
                    await journal.record(*refused)
            return way_out

    @asynccontextmanager
    async def _checkout(self, journal: Journal, prepared: SessionPrepared) -> AsyncIterator[Keeper]:
        """Brings the files to this node, and says what has been lost since the last claim."""
        session, change = journal.session, journal.history.change or prepared.start
        rebuilding = Rebuilding(self.session_lock, session.id, journal.history)
        rebuilding.discard_unannounced()
        arrival = await self.handover.arrive(session, journal.history, lambda it: journal.record(also=[it]))
        files = change.but(tree=arrival.tree) if arrival else change
        if arrival or journal.history.snapshot or journal.history.unsaved:
            rebuilding.begin()
        opener = partial(
            self.workspaces.open, session.id, session.project, Base(prepared.branch, prepared.commit), files
        )
        callbacks = callbacks_for(journal, self.governance, self.secrets)
        async with self.lingering.workspace(journal, callbacks, opener) as workspace:
            keeper = Keeper(journal, workspace, self.artifacts, self.secrets, self.handover)
            if not is_unstarted_subagent(journal):
                await keeper.notice_rebuild(arrival)
            rebuilding.finish()
            await notice_lost_processes(journal, workspace)
            yield keeper

    async def _drive(self, keeper: Keeper, prepared: SessionPrepared, stop: StopSignal) -> Exit:
        """A failure is a way out too, so that the files are still saved."""
        try:
            loop = await self.assembly.loop(keeper, prepared, stop)
            await loop.supervisor.recover()
            async with stop.honoured():
                return await self.drive(loop)
        except (ThreadsmithError, Stopped) as error:
            return error

    def _leave(self, tx: Transaction, run: Run, way_out: Exit) -> None:
        if isinstance(way_out, Answer):
            # A Stop that lands this late has nothing left to stop, and the answer is worth having.
            self.lifecycle.end(tx, run.id, RunStatus.DONE, way_out.text)
        elif run.stopped_by and not isinstance(way_out, ThreadsmithError | Stopped):
            # The Stop came as the run was about to wait, perhaps with its background processes left going.
            self.lifecycle.end_stopped(tx, run)
        elif run.stopped_by or isinstance(way_out, Stopped):
            self.lifecycle.end(tx, run.id, RunStatus.CANCELLED, "")
        elif isinstance(way_out, ThreadsmithError):
            self.lifecycle.end(tx, run.id, RunStatus.FAILED, self.secrets.redact(str(way_out)))
        else:
            self.lifecycle.park(tx, run, way_out)
