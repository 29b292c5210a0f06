"""A server as a child process.

The SDK's own transport adds variables, reads lines of any length, and hides the process from the watchdog.
"""

import asyncio
import os
import shutil
import signal
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress

import anyio
from anyio.abc import ByteReceiveStream, Process
from anyio.streams.buffered import BufferedByteReceiveStream
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from core.config.extensions import McpSettings
from core.config.secrets import Secrets
from core.extensions.mcp.wire import LARGEST_MESSAGE, TOO_LARGE, Health, Unreachable
from core.sandbox.watchdog import WATCHDOG

EXIT_SECONDS = 1
KEPT_ERROR_BYTES = 16_000
SHOWN_ERROR = 300
_GONE = (anyio.BrokenResourceError, anyio.ClosedResourceError, OSError)

Streams = tuple[MemoryObjectReceiveStream[SessionMessage | Exception], MemoryObjectSendStream[SessionMessage]]


def environment(name: str, settings: McpSettings, secrets: Secrets) -> dict[str, str]:
    inherited = {each: value for each in settings.inherit_env if (value := secrets.get(each))}
    own = {theirs: secrets.require(ours, f"mcp.{name}") for theirs, ours in settings.secret_env.items()}
    return inherited | settings.env | own


@asynccontextmanager
async def stdio(
    settings: McpSettings, variables: Mapping[str, str], secrets: Secrets, health: Health
) -> AsyncIterator[Streams]:
    async with _process(settings, variables) as process:
        received, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
        outgoing, to_send = anyio.create_memory_object_stream[SessionMessage]()
        child = _Child(process, secrets, health)
        with received, incoming, outgoing, to_send:
            async with anyio.create_task_group() as pipes:
                pipes.start_soon(child.read, received)
                pipes.start_soon(child.write, to_send)
                pipes.start_soon(child.read_errors)
                yield incoming, outgoing
                pipes.cancel_scope.cancel()


@asynccontextmanager
async def _process(settings: McpSettings, variables: Mapping[str, str]) -> AsyncIterator[Process]:
    name, *arguments = settings.command
    if not (program := await asyncio.to_thread(shutil.which, name, path=variables.get("PATH"))):
        raise Unreachable(f"there is no program “{name}”; install it, or give its whole path in 'command'")
    process = await anyio.open_process(
        [program, *arguments], env=variables, cwd=settings.cwd, start_new_session=True
    )
    WATCHDOG.watch(process.pid)
    try:
        yield process
    finally:
        try:
            with anyio.move_on_after(EXIT_SECONDS, shield=True), suppress(*_GONE):
                assert process.stdin
                await process.stdin.aclose()
                await process.wait()
        finally:
            # macOS answers EPERM for a group that holds only zombies.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            WATCHDOG.forget(process.pid)
        with anyio.move_on_after(EXIT_SECONDS, shield=True):
            await process.aclose()


class _Child:
    def __init__(self, process: Process, secrets: Secrets, health: Health) -> None:
        self._process, self._secrets, self._health = process, secrets, health
        self._errors = b""

    async def read(self, received: MemoryObjectSendStream[SessionMessage | Exception]) -> None:
        assert self._process.stdout
        with received, suppress(*_GONE):
            self._health.cause = await self._relay(self._process.stdout, received)
        self._health.lost.set()

    async def write(self, to_send: MemoryObjectReceiveStream[SessionMessage]) -> None:
        assert self._process.stdin
        async for each in to_send:
            line = each.message.model_dump_json(by_alias=True, exclude_unset=True)
            # The reader notices a server that is gone, and finds out why.
            with suppress(*_GONE):
                await self._process.stdin.send(f"{line}\n".encode())

    async def read_errors(self) -> None:
        assert self._process.stderr
        with suppress(*_GONE):
            async for chunk in self._process.stderr:
                self._errors = (self._errors + chunk)[-KEPT_ERROR_BYTES:]

    async def _relay(
        self, output: ByteReceiveStream, received: MemoryObjectSendStream[SessionMessage | Exception]
    ) -> str:
        lines = BufferedByteReceiveStream(output)
        try:
            while True:
                line = (await lines.receive_until(b"\n", LARGEST_MESSAGE)).decode("utf-8-sig", "replace")
                # Many servers print a banner or a log line among their messages.
                with suppress(ValueError):
                    await received.send(SessionMessage(jsonrpc_message_adapter.validate_json(line)))
                await anyio.lowlevel.checkpoint()
        except anyio.DelimiterNotFound:
            return TOO_LARGE
        except anyio.IncompleteRead:
            return await self._last_words()

    async def _last_words(self) -> str:
        with anyio.move_on_after(EXIT_SECONDS):
            await self._process.wait()
        code = self._process.returncode
        said = " ".join(self._secrets.redact(self._errors.decode(errors="replace")).split())[-SHOWN_ERROR:]
        ending = "it closed its output" if code is None else f"it exited with code {code}"
        return f"{ending}, after saying “{said}”" if said else ending
