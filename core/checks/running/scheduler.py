"""Runs one round's trials: each only once, and beside each other while the machine has idle cores."""

import asyncio
import os
from collections.abc import AsyncIterator, Coroutine, Sequence
from contextlib import asynccontextmanager
from typing import Any

from core.checks.running.attempts import Attempt
from core.checks.running.trials import Subject, Trials
from core.config.checks import Check
from core.sandbox.processes import to_the_end

Attempts = dict[str, Attempt]


class Cores:
    """Shared by all rounds of the service."""

    def __init__(self) -> None:
        self.idle = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1
        self.freed = asyncio.Event()


class TrialScheduler:
    def __init__(self, trials: Trials, cores: Cores, *, may_overlap: bool) -> None:
        self.trials, self._cores, self._may_overlap = trials, cores, may_overlap
        self.base = Subject(trials.base.commit)
        self._running = 0
        self._started: dict[tuple[Subject, str], asyncio.Task[Attempts]] = {}
        self._tasks: list[asyncio.Task[Any]] = []

    def start(self, subject: Subject, checks: Sequence[Check]) -> None:
        if missing := [check for check in checks if (subject, check.name) not in self._started]:
            task = asyncio.create_task(self._run(subject, missing, is_first=not self._tasks))
            self._tasks.append(task)
            self._started |= {(subject, check.name): task for check in missing}

    async def attempts(self, subject: Subject, checks: Sequence[Check]) -> Attempts:
        self.start(subject, checks)
        tasks = {check.name: self._started[subject, check.name] for check in checks}
        return {name: (await asyncio.shield(task))[name] for name, task in tasks.items()}

    async def attempt(self, subject: Subject, check: Check) -> Attempt:
        return (await self.attempts(subject, [check]))[check.name]

    async def linger(self, subject: Subject, seconds: float) -> None:
        """Gives its trials so long to finish."""
        if tasks := {task for (tried, _), task in self._started.items() if tried == subject}:
            await asyncio.wait(tasks, timeout=seconds)

    def ahead(self, work: Coroutine[Any, Any, object]) -> None:
        """For trials that will be wanted if the change's own checks pass."""
        self._tasks.append(asyncio.create_task(work))

    async def cancel(self) -> None:
        """Ends what is under way. What has finished is still known."""
        pending = [task for task in self._tasks if task.cancel()]
        self._started = {key: task for key, task in self._started.items() if task not in pending}

        async def wait() -> None:
            await asyncio.gather(*self._tasks, return_exceptions=True)

        await to_the_end(asyncio.create_task(wait()))

    async def _run(self, subject: Subject, checks: Sequence[Check], *, is_first: bool) -> Attempts:
        # The first takes its core at once, so that no other gets ahead of it.
        if not is_first and len(known := await self.trials.known(subject, checks)) == len(checks):
            return known
        async with self._core():
            return await self.trials.run(subject, checks)

    @asynccontextmanager
    async def _core(self) -> AsyncIterator[None]:
        """A round can always run one trial, so that no round waits for another."""
        cores = self._cores
        while self._running and not (self._may_overlap and cores.idle > 0):
            await cores.freed.wait()
        self._running, cores.idle = self._running + 1, cores.idle - 1
        try:
            yield
        finally:
            self._running, cores.idle = self._running - 1, cores.idle + 1
            cores.freed.set()
            cores.freed.clear()
