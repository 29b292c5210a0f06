"""The agent's background processes, each in a sandbox of its own on the network of one run."""

import asyncio
from collections.abc import Callable
from dataclasses import replace

from core.config.secrets import Secrets
from core.decoding import longest_secret, readable
from core.errors import WorkspaceError
from core.sandbox import commands
from core.sandbox.commands import CommandResult
from core.sandbox.launcher import Job, Launcher
from core.sandbox.processes import Bounds, Process
from core.sandbox.proxy.gate import Barred

MOST_RUNNING = 5
MOST_UNREAD = 20
KEPT_OUTPUT = 500_000
LONGEST_START_SECONDS = 3
QUIET_SECONDS = 0.5


class Started:
    """One process, and what it has printed that nobody has read."""

    def __init__(self, launcher: Launcher, job: Job, seconds: float, secrets: Secrets) -> None:
        self.seconds, self.may_write = seconds, not job.read_only
        self.was_stopped = False
        self._secrets = secrets
        limits, disk_is_low = launcher.project.limits, launcher.host.disk.is_low
        self._process = Process(Bounds(seconds, commands.MOST_OUTPUT, 0, KEPT_OUTPUT, disk_is_low, limits))
        self._task = launcher.in_background(job, self._process)
        self._watching = launcher.proxy.watching
        self._read, self._held = 0, b""

    @property
    def is_running(self) -> bool:
        return not self._task.done()

    async def settle(self) -> tuple[Barred, ...]:
        """Gives a server the time to start listening: until it has spoken and fallen quiet."""
        barred: tuple[Barred, ...] = ()
        for _ in range(round(LONGEST_START_SECONDS / QUIET_SECONDS)):
            before = self._process.output.total
            barred += await self.wait(QUIET_SECONDS)
            if not self.is_running or 0 < before == self._process.output.total:
                break
        return tuple(dict.fromkeys(barred))

    async def wait(self, seconds: float) -> tuple[Barred, ...]:
        """Returns the connections that were refused meanwhile."""
        with self._watching() as barred:
            await asyncio.wait([self._task], timeout=seconds)
        return tuple(barred.values())

    async def stop(self) -> None:
        self.was_stopped |= self._task.cancel()
        await asyncio.wait([self._task])

    def news(self) -> CommandResult:
        """With the output since the last call. Its exit code means something only once it has ended."""
        if self._task.done() and not self._task.cancelled() and (error := self._task.exception()):
            return CommandResult(self._secrets.redact(str(error)), 1, None)
        return commands.ending_of(self._process, self._unread())

    def _unread(self) -> str:
        output = self._process.output
        count, self._read = output.total - self._read, output.total
        lost = count - len(output.tail)
        fresh = bytes(output.tail) if lost > 0 else self._held + output.tail[-lost:]
        clean = self._secrets.redact_bytes(fresh)[longest_secret(self._secrets) if lost > 0 else 0 :]
        cut = len(clean) - (_start_of_secret(clean, self._secrets) if self.is_running else 0)
        self._held = clean[cut:]
        return f"[About {lost:,} bytes were not kept.]\n" * (lost > 0) + readable(clean[:cut])


class Background:
    def __init__(self, launcher: Launcher, secrets: Secrets) -> None:
        self._launcher, self._secrets = launcher, secrets
        self.processes: dict[int, Started] = {}
        """Each stays until its end has been told."""

    def require_room(self) -> None:
        running = [str(number) for number, each in self.processes.items() if each.is_running]
        if len(running) >= MOST_RUNNING:
            raise WorkspaceError(
                f"Not run: {MOST_RUNNING} background processes are running ({', '.join(running)}). Stop one."
            )
        if len(self.processes) >= MOST_UNREAD:
            numbers = ", ".join(map(str, self.processes))
            raise WorkspaceError(f"Not run: first read how these processes ended, with `process`: {numbers}.")

    def start(self, number: int, job: Job, seconds: float) -> Started:
        self.require_room()
        # A sandbox ends with its shell, which would take a `server &` with it at once.
        patient = replace(job, command=f"trap wait EXIT; {job.command}")
        self.processes[number] = Started(self._launcher, patient, seconds, self._secrets)
        return self.processes[number]

    async def stop(self, chosen: Callable[[Started], bool] = lambda _: True) -> None:
        await asyncio.gather(*(each.stop() for each in self.processes.values() if chosen(each)))


def _start_of_secret(output: bytes, secrets: Secrets) -> int:
    """How many of the last bytes may be a secret whose rest is still to be printed."""
    starts = (value.encode()[:size] for value in secrets.values for size in range(len(value.encode())))
    return max((len(start) for start in starts if output.endswith(start)), default=0)
