"""The project's services, each in a sandbox of its own on the network of one run."""

import asyncio
import math
import shlex
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from secrets import token_hex

from core.config.environment import Service
from core.config.secrets import Secrets
from core.environment.progress import Progress, showing_time
from core.errors import EnvironmentBroken
from core.sandbox import commands
from core.sandbox.launcher import Job, Launcher
from core.sandbox.processes import Bounds, Process

MOST_RESTARTS = 3
PROBE_SECONDS = 10
PROBE_PAUSE = 0.1
KEPT_LOG = 64_000


@dataclass(frozen=True)
class _Running:
    service: Service
    process: Process
    task: asyncio.Task[Process]


class ProjectServices:
    def __init__(self, launcher: Launcher, secrets: Secrets) -> None:
        self._launcher = launcher
        self._secrets = secrets
        self._wanted: Sequence[Service] = ()
        self._unstarted: list[Service] = []
        self._running: list[_Running] = []
        self._falls: Counter[str] = Counter()
        self._may_write = False

    async def replace(self, wanted: Sequence[Service]) -> None:
        """Stops those that run. The next `provide` starts these."""
        stopping, self._running = self._running, []
        for each in stopping:
            each.task.cancel()
        await asyncio.gather(*(each.task for each in stopping), return_exceptions=True)
        self._wanted, self._unstarted, self._may_write = wanted, list(wanted), False

    async def provide(self, show: Progress, *, read_only: bool) -> AsyncIterator[EnvironmentBroken]:
        """Starts those that don't run, and yields what has gone wrong."""
        if read_only and self._may_write:
            await self.replace(self._wanted)
        for fallen in [each for each in self._running if each.task.done()]:
            service, why = fallen.service, self._drop(fallen)
            self._falls[service.name] += 1
            if self._falls[service.name] <= MOST_RESTARTS:
                self._unstarted.append(service)
            else:
                why = f"The service {service.name} keeps ending, so it stays down. {why}"
            yield EnvironmentBroken(why)
        while self._unstarted:
            self._may_write |= not read_only
            service = self._unstarted.pop(0)
            try:
                async with showing_time(f"Starting the service {service.name}…", show):
                    await self._start(service, read_only=read_only)
            except EnvironmentBroken as error:
                yield error

    async def _start(self, service: Service, *, read_only: bool) -> None:
        """Returns once it is ready. Raises EnvironmentBroken with its log."""
        folder = self._launcher.run_folder / token_hex(4)
        await asyncio.to_thread(folder.mkdir, mode=0o700)
        seen = self._launcher.place_of(folder, "service")
        env, folders = {"SERVICE_DIR": str(seen)}, {folder: seen}
        # A sandbox ends with its first process, so a server that detaches itself needs one that stays.
        command = f'"$0" -c {shlex.quote(service.run)} && while sleep 3600; do :; done'
        job = Job(command, read_only=read_only, env=env, folders=folders)
        process = Process(Bounds(math.inf, math.inf, 0, KEPT_LOG, limits=self._launcher.project.limits))
        running = _Running(service, process, self._launcher.in_background(job, process))
        self._running.append(running)
        if service.ready:
            await self._wait_for(running, Job(service.ready, read_only=read_only, env=env, folders=folders))

    async def _wait_for(self, running: _Running, probe: Job) -> None:
        clock, seconds = asyncio.get_running_loop().time, running.service.timeout.total_seconds()
        deadline = clock() + seconds
        while not running.task.done():
            tried = await commands.execute(self._launcher, probe, min(PROBE_SECONDS, seconds), self._secrets)
            if tried.ok:
                return
            if clock() >= deadline and not running.task.done():
                running.task.cancel()
                await asyncio.wait([running.task])
                self._running.remove(running)
                raise EnvironmentBroken(
                    f"The service {running.service.name} wasn't ready after {seconds:g} seconds."
                    + commands.last_lines(
                        "Its log", commands.result_of(running.process, self._secrets).screen
                    )
                    + commands.last_lines("Its `ready` command's output", tried.screen)
                )
            await asyncio.wait([running.task], timeout=PROBE_PAUSE)
        raise EnvironmentBroken(self._drop(running))

    def _drop(self, running: _Running) -> str:
        self._running.remove(running)
        subject = f"The service {running.service.name}"
        if not running.task.cancelled() and (error := running.task.exception()):
            return f"{subject} didn't start. {error}"
        return commands.describe_failure(subject, commands.result_of(running.process, self._secrets))
