"""The agent's background processes, each in a sandbox of its own on the network of one run."""

import asyncio
import codecs
from collections.abc import Callable
from dataclasses import replace

from core.config.secrets import Secrets
from core.decoding import after_gap, longest_secret
from core.errors import WorkspaceError
from core.sandbox import commands
from core.sandbox.commands import CommandResult
from core.sandbox.launcher import Job, Launcher
from core.sandbox.processes import Bounds, Capture, Process
from core.sandbox.proxy.gate import Barred
from core.sandbox.terminal import TerminalScreen
from core.text import common_start, end_of

MOST_RUNNING = 5
MOST_UNREAD = 20
KEPT_OUTPUT = 500_000
LONGEST_START_SECONDS = 3
QUIET_SECONDS = 0.5


class BackgroundProcess:
    """One process, and what it has printed that nobody has read."""

    def __init__(self, launcher: Launcher, job: Job, seconds: float, secrets: Secrets) -> None:
        self.seconds, self.may_write = seconds, not job.read_only
        self.was_stopped = False
        self._secrets = secrets
        limits = launcher.project.limits
        self._process = Process(Bounds(seconds, commands.MOST_OUTPUT, 0, KEPT_OUTPUT, limits=limits))
        self._task = launcher.in_background(job, self._process)
        self._watching = launcher.proxy.watching
        self._read, self._reader = 0, Reader(secrets)

    @property
    def is_running(self) -> bool:
        return not self._task.done()

    @property
    def output(self) -> Capture:
        return self._process.output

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

    async def news(self) -> CommandResult:
        """With the lines that are new or redrawn since the last call.

        Its exit code means something only once it has ended.
        """
        if self._task.done() and not self._task.cancelled() and (error := self._task.exception()):
            text = self._secrets.redact(str(error))
            return CommandResult(text, 1, None, screen=text)
        output = self._process.output
        count, self._read = output.total - self._read, output.total
        fresh = bytes(output.tail[max(0, len(output.tail) - count) :])
        # One that was ended may have been in the middle of a secret.
        is_unfinished = self.is_running or self.was_stopped or bool(self._process.stop)
        text = await asyncio.to_thread(self._reader.read, fresh, count - len(fresh), is_unfinished)
        return commands.ending_of(self._process, text, text)


class Reader:
    """Shows output that comes in pieces. A piece may end within a character, a colour code or a secret."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._start()

    def _start(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._screen = TerminalScreen(self._secrets)
        self._told = [""]

    def read(self, fresh: bytes, lost: int, is_running: bool) -> str:
        """`lost` bytes came between the last piece and this one."""
        if lost:
            self._start()
            fresh = after_gap(fresh)
        decoded = self._decoder.decode(fresh, final=not is_running).replace("\0", "\ufffd")
        self._screen.feed(decoded, has_more=is_running)
        lines = self._screen.text().split("\n")
        news = "\n".join(lines[common_start(self._told, lines) :])
        self._screen.drop_scrollback()
        self._told = self._screen.text().split("\n")
        if lost:
            kept = end_of(news, max(0, len(news) - longest_secret(self._secrets)))
            return f"[About {lost:,} bytes were not kept.]\n{kept}"
        return news


class Background:
    def __init__(self, launcher: Launcher, secrets: Secrets) -> None:
        self._launcher, self._secrets = launcher, secrets
        self.processes: dict[int, BackgroundProcess] = {}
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

    def start(self, number: int, job: Job, seconds: float) -> BackgroundProcess:
        self.require_room()
        # A sandbox ends with its shell, which would take a `server &` with it at once.
        patient = replace(job, command=f"trap wait EXIT; {job.command}")
        self.processes[number] = BackgroundProcess(self._launcher, patient, seconds, self._secrets)
        return self.processes[number]

    async def stop(self, chosen: Callable[[BackgroundProcess], bool] = lambda _: True) -> None:
        await asyncio.gather(*(each.stop() for each in self.processes.values() if chosen(each)))
