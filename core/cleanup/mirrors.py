"""Removes from each mirror the history that its origin has dropped, once no session needs it."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Collection
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from functools import partial

from core.cleanup.report import NotRemoved, Swept
from core.cleanup.saved_histories import unwanted_links, write_anew
from core.errors import RepositoryError, ThreadsmithError
from core.git.borrowed import named_by_checkout, named_by_store
from core.git.mirror import Mirror
from core.git.mirror_guard import MirrorTurn
from core.git.pruning import Pruning, loose_ends, reaches_all
from core.sandbox.folder import Folder
from core.sessions.handover import Handover
from core.workspace.session_lock import Occupied, SessionLock
from storage.database import Database
from storage.upkeep import borrowers
from storage.work import events

SWAP_ATTEMPTS, SECONDS_BETWEEN_ATTEMPTS = 30, 1.0
SLOW_SECONDS, REST_PER_SECOND = 10, 50
"""A large mirror is left alone for a while after each pruning, so that a fiftieth of the time goes to it."""
# Not messages or output: to mention a commit is not to need it.
_NAMING_EVENTS = (
    *("session_prepared", "snapshot_taken", "change_explained", "inherited", "undone", "redone"),
    *("checkout_put_away", "branch_adopted", "pushed", "pushed_undescribed", "merged"),
)
_ID = re.compile(r'"([0-9a-f]{64}|[0-9a-f]{40})"')


@dataclass
class _Needs:
    """All that a project's sessions name. Each call looks only at those that have changed since the last."""

    database: Database
    session_lock: SessionLock
    project: str
    like: str
    ids: set[str] = field(default_factory=set)
    _logs_read: dict[str, int] = field(default_factory=dict)
    _folders_read: dict[str, int] = field(default_factory=dict)

    async def of_logs(self) -> set[str]:
        """On whichever node a session is: it may come here next."""
        async for session_id in self._changed(self._logs_read):
            rows = await self.database.read(
                partial(events.of_kinds, session_id=session_id, kinds=_NAMING_EVENTS)
            )
            self.ids.update(each for row in rows for each in _ID.findall(row.data))
        return self.ids

    async def of_all(self) -> set[str]:
        """In the order in which putting a checkout away moves things, so that none is missed."""
        async for session_id in self._changed(self._folders_read):
            folders = self.session_lock.folders(session_id)
            if folders.checkout.is_dir():
                self.ids |= await asyncio.to_thread(named_by_checkout, Folder(folders.checkout))
            self.ids |= await named_by_store(folders.store, self.like)
        return await self.of_logs()

    def read_again(self, session_ids: Collection[str]) -> None:
        """A background process changes a checkout, and not its log."""
        for session_id in session_ids:
            self._folders_read.pop(session_id, None)

    async def _changed(self, read: dict[str, int]) -> AsyncIterator[str]:
        now = await self.database.read(partial(borrowers.last_seqs, project=self.project))
        for session_id, seq in now.items():
            if read.get(session_id) != seq:
                yield session_id
                read[session_id] = seq


@dataclass(frozen=True)
class MirrorPruner:
    """Each node has its own mirrors, and prunes them itself."""

    database: Database
    handover: Handover
    projects: Collection[str]
    _resting_until: dict[str, float] = field(default_factory=dict)

    async def sweep(self, *, dry_run: bool) -> AsyncIterator[Swept]:
        for project in self.projects:
            mirror = self.handover.workspaces.mirror(project)
            if not mirror.path.is_dir() or time.monotonic() < self._resting_until.get(project, 0):
                continue
            try:
                with suppress(BlockingIOError), mirror.guard.take(MirrorTurn.PRUNE):
                    async for swept in self._sweep(project, mirror, dry_run):
                        yield swept
            except (ThreadsmithError, OSError) as error:
                yield NotRemoved(_history_of(project), str(error))

    async def _sweep(self, project: str, mirror: Mirror, dry_run: bool) -> AsyncIterator[Swept]:
        is_current = not dry_run and await _caught_up(mirror)
        if not (tips := set((await mirror.refs()).values())):
            return
        needs = _Needs(self.database, self.handover.session_lock, project, min(tips))
        # First, because it may bring to the mirror what is then to go.
        if is_current and self.handover.node_id:
            store = self.handover.handover_store
            if links := await unwanted_links(store, project, mirror, tips, needs.of_logs):
                await write_anew(store, project, mirror, links, await needs.of_logs())
                yield f"{_history_of(project)}, from the bucket"
        ends = await loose_ends(mirror)
        if ends is not None and not await _has_waste(mirror, tips, ends, needs, dry_run):
            return
        # A mirror of an earlier release may hold anything, or nothing that has to go.
        if dry_run or await self._prune(project, mirror, needs):
            if ends is not None:
                yield _history_of(project)
        else:
            yield NotRemoved(_history_of(project), "its threads were at work all the while")

    async def _prune(self, project: str, mirror: Mirror, needs: _Needs) -> bool:
        pruning, began = Pruning(mirror, self.handover.workspaces.disk, needs.like), time.monotonic()
        try:
            await pruning.pack_aside(await needs.of_all())
            if (took := time.monotonic() - began) > SLOW_SECONDS:
                self._resting_until[project] = began + took * REST_PER_SECOND
            for _ in range(SWAP_ATTEMPTS):
                with suppress(BlockingIOError, Occupied):
                    await self._swap(project, mirror, pruning, needs)
                    return True
                await asyncio.sleep(SECONDS_BETWEEN_ATTEMPTS)
            return False
        finally:
            await pruning.close()

    async def _swap(self, project: str, mirror: Mirror, pruning: Pruning, needs: _Needs) -> None:
        """A run may borrow any object at any moment. One that starts from here on waits for the mirror."""
        async with AsyncExitStack() as held:
            for turn in (MirrorTurn.FETCH, MirrorTurn.DELETE):
                held.enter_context(mirror.guard.take(turn))
            busy = await self.database.read(partial(borrowers.with_open_runs, project=project))
            for session_id in busy:
                if self.handover.session_lock.folders(session_id).root.is_dir():
                    await held.enter_async_context(self.handover.session_lock.hold(session_id, wait=False))
            needs.read_again(busy)
            await pruning.swap(await needs.of_all())


async def _caught_up(mirror: Mirror) -> bool:
    with suppress(RepositoryError):
        return bool(await mirror.current())
    return False


async def _has_waste(mirror: Mirror, tips: set[str], ends: set[str], needs: _Needs, dry_run: bool) -> bool:
    """The cheap questions first. After an ordinary push, the first one settles it."""
    if not await reaches_all(mirror, tips, ends):
        return not (
            await reaches_all(mirror, tips | await needs.of_logs(), ends)
            or await reaches_all(mirror, tips | await needs.of_all(), ends)
        )
    with suppress(BlockingIOError), mirror.guard.take(MirrorTurn.FETCH):
        # Unless a fetch has come between.
        if not dry_run and ends - tips and ends == await loose_ends(mirror):
            mirror.guard.set_loose_ends(ends & tips)
    return False


def _history_of(project: str) -> str:
    return f"history that the origin of {project} has dropped"
