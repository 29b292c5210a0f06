"""Keeps a waiting run's workspace open for a while, for the sake of its background processes.

Nothing depends on it: the log says which processes the model counts on, and it is told of any that are gone.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field

from core.agent.journal import Journal
from core.config.hosts import Endpoint
from core.environment.environment import WorkspaceCallbacks
from core.sessions import log
from core.sessions.events import AgentTold, ProcessEnded
from core.workspace.workspace import Workspace
from storage.database import Database, Transaction
from storage.work import runs

MOST_LINGERING = 32
Opener = Callable[[WorkspaceCallbacks], AbstractAsyncContextManager[Workspace]]


@dataclass
class _Relay:
    """A workspace keeps its callbacks for good, while each claim on the run has a journal of its own."""

    current: WorkspaceCallbacks

    @property
    def callbacks(self) -> WorkspaceCallbacks:
        return WorkspaceCallbacks(self.current.run_id, self._permit, self._show_progress, self._report)

    async def _permit(self, endpoint: Endpoint) -> bool:
        return await self.current.permit(endpoint)

    async def _show_progress(self, text: str) -> None:
        await self.current.show_progress(text)

    async def _report(self, text: str) -> None:
        await self.current.report(text)


@dataclass
class _Stay:
    workspace: Workspace
    relay: _Relay
    closing: AsyncExitStack
    seq: int = 0
    until: float = 0

    def is_wanted(self, tx: Transaction) -> bool:
        run = runs.find(tx, self.relay.current.run_id)
        if not run or run.ended_at or time.monotonic() >= self.until:
            return False
        # Another node has taken the run up, and has told the model that these processes are gone.
        return not any(
            isinstance(each.event, ProcessEnded) for each in log.read(tx, run.session_id, self.seq)
        )


@dataclass
class Lingering:
    database: Database
    _stays: dict[str, _Stay] = field(default_factory=dict)

    @asynccontextmanager
    async def workspace(
        self, journal: Journal, callbacks: WorkspaceCallbacks, opener: Opener
    ) -> AsyncIterator[Workspace]:
        """The one that the run left, or a new one. It stays open if it is left with background processes."""
        stay = await self._resume(journal, callbacks) or await _open(callbacks, opener)
        async with stay.closing:
            yield stay.workspace
            if stay.workspace.background.processes:
                until = time.monotonic() + stay.workspace.limits.linger.total_seconds()
                self._stays[journal.session_id] = _Stay(
                    stay.workspace, stay.relay, stay.closing.pop_all(), journal.history.last_seq, until
                )

    async def sweep(self) -> None:
        surplus = len(self._stays) - MOST_LINGERING
        for age, (session_id, stay) in enumerate(list(self._stays.items())):
            is_over = age < surplus or not await self.database.read(stay.is_wanted)
            if is_over and self._stays.get(session_id) is stay:
                await self._stays.pop(session_id).closing.aclose()

    async def close(self) -> None:
        stays, self._stays = self._stays, {}
        await asyncio.gather(*(stay.closing.aclose() for stay in stays.values()))

    async def _resume(self, journal: Journal, callbacks: WorkspaceCallbacks) -> _Stay | None:
        if not (stay := self._stays.pop(journal.session_id, None)):
            return None
        async with AsyncExitStack() as unless_resumed:
            unless_resumed.push_async_callback(stay.closing.aclose)
            if not (await self.database.read(stay.is_wanted) and await stay.workspace.resume()):
                return None
            unless_resumed.pop_all()
        stay.relay.current = callbacks
        return stay


async def _open(callbacks: WorkspaceCallbacks, opener: Opener) -> _Stay:
    relay, closing = _Relay(callbacks), AsyncExitStack()
    return _Stay(await closing.enter_async_context(opener(relay.callbacks)), relay, closing)


async def notice_lost_processes(journal: Journal, workspace: Workspace) -> None:
    lost = [number for number in journal.history.processes if number not in workspace.background.processes]
    minutes = workspace.limits.linger.total_seconds() / 60
    why = f"None outlasts its run, a restart of the service, or a wait of more than {minutes:.3g} minutes."
    await _record_end(journal, lost, why)


async def stop_processes(journal: Journal, workspace: Workspace) -> None:
    await workspace.background.stop()
    workspace.background.processes.clear()
    await _record_end(journal, list(journal.history.processes), "They end with the work on a request.")


async def _record_end(journal: Journal, numbers: list[int], why: str) -> None:
    if numbers:
        named = "; ".join(f"{number} ({journal.history.processes[number]})" for number in numbers)
        text = f"These background processes have stopped: {named}. {why} Start again any that you need."
        await journal.record(*(ProcessEnded(number=number) for number in numbers), AgentTold(text=text))
