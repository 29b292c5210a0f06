"""Work in the background. APScheduler only wakes it: what is due is in our own tables."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from datetime import UTC
from typing import Any

import structlog
from apscheduler.executors.debug import DebugExecutor
from apscheduler.schedulers.asyncio import AsyncIOScheduler

from core.config.live import on_reload
from core.config.settings import Settings
from storage.errors import StorageError

PAUSE_AFTER_FAILURE = 1.0

Job = Callable[[], Awaitable[float | None]]
"""One round of work. It may return the seconds after which it wants to run again."""
Daemon = Callable[[], Coroutine[Any, Any, None]]
"""Runs until it is cancelled or has nothing more to do, as `BackgroundLoop.run` does."""

logger = structlog.get_logger()


class FatalError(StorageError):
    """A job raises it to end the service. After any other error it is tried again."""


class BackgroundLoop:
    """Runs its job at the start and whenever it is woken, never twice at once."""

    def __init__(self, job: Job, longest_pause: float | None = None) -> None:
        self._job, self._longest_pause = job, longest_pause
        self._woken = asyncio.Event()

    def wake(self, _key: object = None) -> None:
        """The argument lets it be given to `Database.listen`."""
        self._woken.set()

    async def run(self) -> None:
        """The job runs in the caller's task, and so under its lease. May be cancelled and run again."""
        while True:
            self._woken.clear()
            try:
                pause = await self._job()
            except FatalError:
                raise
            except Exception:
                logger.exception("A background job failed and will be tried again")
                await asyncio.sleep(PAUSE_AFTER_FAILURE)
                continue
            limits = [each for each in (pause, self._longest_pause) if each is not None]
            with suppress(TimeoutError):
                async with asyncio.timeout(min(limits, default=None)):
                    await self._woken.wait()


class Scheduler:
    def __init__(self) -> None:
        # All that APScheduler calls is `wake`, so it needs no thread or task: this executor calls directly.
        self._timers = AsyncIOScheduler(
            timezone=UTC,
            executors={"default": DebugExecutor()},
            job_defaults={"coalesce": True, "misfire_grace_time": None},
        )

    def every(self, seconds: float, job: Job) -> BackgroundLoop:
        """A loop that is also woken at this interval, for as long as it runs."""
        return _PeriodicLoop(job, seconds, self._timers)


class _PeriodicLoop(BackgroundLoop):
    def __init__(self, job: Job, seconds: float, timers: AsyncIOScheduler) -> None:
        # APScheduler goes by the wall clock. If that is set back, a heartbeat must not stop for as long.
        super().__init__(job, longest_pause=2 * seconds)
        self._seconds, self._timers = seconds, timers

    async def run(self) -> None:
        if not self._timers.running:
            self._timers.start()
        timer = self._timers.add_job(self.wake, "interval", seconds=self._seconds)
        try:
            await super().run()
        finally:
            timer.remove()


@asynccontextmanager
async def in_background(daemons: Iterable[Daemon]) -> AsyncIterator[None]:
    """Runs them until the block ends. One that fails ends the block."""
    try:
        async with asyncio.TaskGroup() as tasks:
            running = [tasks.create_task(daemon()) for daemon in daemons]
            yield
            for task in running:
                task.cancel()
    except* StorageError as refusals:
        raise refusals.exceptions[0] from None


async def for_each(settings: Settings, wanted: Callable[[], Mapping[Any, Daemon]]) -> None:
    """Runs the daemons that the config in force wants. A reload leaves alone those whose keys stay."""
    reloaded, running = asyncio.Event(), dict[Any, asyncio.Task[None]]()
    on_reload(settings, reloaded.set)
    try:
        async with asyncio.TaskGroup() as tasks:
            while True:
                reloaded.clear()
                daemons = wanted()
                gone = [running.pop(key) for key in running.keys() - daemons.keys()]
                for task in gone:
                    task.cancel()
                if gone:
                    await asyncio.wait(gone)
                running |= {key: tasks.create_task(daemons[key]()) for key in daemons if key not in running}
                await reloaded.wait()
    except* StorageError as refusals:
        raise refusals.exceptions[0] from None
