"""A program in the sandbox that the service talks to, a line at a time."""

import asyncio
import math
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass, replace
from typing import cast

from core.errors import WorkspaceError
from core.sandbox.launcher import Job, Launcher
from core.sandbox.processes import Bounds, Process, to_the_end

LONGEST_LINE = 4_000_000
MOST_OUTPUT = 500_000_000
MOST_UNREAD = 4_000_000
EXIT_SECONDS = 2


class _Talker(Process):
    def __init__(self, bounds: Bounds) -> None:
        super().__init__(bounds)
        self.lines = asyncio.StreamReader(LONGEST_LINE)
        self.is_heard = True

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        # So that a program that talks faster than we read has to wait.
        if pipe := cast(asyncio.SubprocessTransport, transport).get_pipe_transport(1):
            self.lines.set_transport(pipe)

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        super().pipe_data_received(fd, data)
        if fd == 1 and self.is_heard:
            self.lines.feed_data(data)

    def fall_silent(self, _: object) -> None:
        self.is_heard = False
        self.lines.feed_eof()


@dataclass(frozen=True)
class Dialogue:
    process: _Talker
    _running: asyncio.Task[Process]
    _writer: asyncio.StreamWriter

    def say(self, line: bytes) -> None:
        if self._writer.transport.get_write_buffer_size() > MOST_UNREAD:
            raise WorkspaceError("it doesn't read what it is sent")
        if not self._writer.is_closing():
            self._writer.write(line + b"\n")

    async def hear(self) -> bytes:
        """Empty once the program has ended."""
        try:
            line = await self.process.lines.readline()
        except ValueError:
            raise WorkspaceError(f"it sent a message of more than {LONGEST_LINE:,} bytes") from None
        if not (line or self._running.cancelled()):
            self._running.result()
        return line

    async def hang_up(self) -> None:
        """Gives it a moment to save its state."""
        with suppress(OSError):
            self._writer.write_eof()
        await asyncio.wait([self._running], timeout=EXIT_SECONDS)


@asynccontextmanager
async def converse(launcher: Launcher, job: Job) -> AsyncIterator[Dialogue]:
    """On the way out, the program and all that it started are gone."""
    bounds = Bounds(math.inf, MOST_OUTPUT, 0, 0, limits=launcher.project.limits)
    ours, theirs = socket.socketpair()
    with ours, theirs, theirs.makefile("rb") as stdin:
        ours.shutdown(socket.SHUT_RD)
        _, writer = await asyncio.open_unix_connection(sock=ours)
        with closing(writer):
            talker = _Talker(bounds)
            running = launcher.in_background(replace(job, stdin=stdin), talker)
            running.add_done_callback(talker.fall_silent)
            try:
                yield Dialogue(talker, running, writer)
            finally:
                writer.transport.abort()
                await to_the_end(asyncio.create_task(_end(running)))


async def _end(running: asyncio.Task[Process]) -> None:
    running.cancel()
    await asyncio.gather(running, return_exceptions=True)
