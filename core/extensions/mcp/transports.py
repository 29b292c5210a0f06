"""The two ways to reach a server: Streamable HTTP, and a child process."""

import asyncio
import os
import shutil
import signal
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import anyio
import httpx2
from anyio.abc import ByteReceiveStream, Process
from anyio.streams.buffered import BufferedByteReceiveStream
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from core.config.extensions import McpSettings
from core.config.secrets import Secrets
from core.errors import ConfigError, ThreadsmithError
from core.network.clients import http_client
from core.network.process import variables_for_programs
from core.sandbox.watchdog import WATCHDOG

LARGEST_MESSAGE = 32_000_000
TOO_LARGE = f"it sent a message of more than {LARGEST_MESSAGE / 1e6:g} MB"


CONNECT_SECONDS = 10
_TO_CHECK = {401: "token_env", 403: "token_env", 404: "url", 405: "url"}


EXIT_SECONDS = 1
KEPT_ERROR_BYTES = 16_000
SHOWN_ERROR = 300
_GONE = (anyio.BrokenResourceError, anyio.ClosedResourceError, OSError)

Streams = tuple[MemoryObjectReceiveStream[SessionMessage | Exception], MemoryObjectSendStream[SessionMessage]]


class ServerUnreachable(ThreadsmithError):
    """Why a server can't be used just now, as a clause."""


@dataclass
class TransportHealth:
    lost: asyncio.Event = field(default_factory=asyncio.Event)
    cause: str = ""
    """What the transport knows of a failure. The SDK itself says only that the connection closed."""


def headers(name: str, settings: McpSettings, secrets: Secrets) -> dict[str, str]:
    values = {variable: secrets.require(variable, f"mcp.{name}") for variable in settings.secret_names}
    if unfit := [variable for variable, value in values.items() if not _suits_a_header(value)]:
        raise ConfigError(f"{unfit[0]} holds a character that can't be in a header. Copy its value again.")
    named = {header: values[variable] for header, variable in settings.header_env.items()}
    return named | ({"Authorization": f"Bearer {values[settings.token_env]}"} if settings.token_env else {})


def _suits_a_header(value: str) -> bool:
    return value.isascii() and value.isprintable()


@asynccontextmanager
async def http(url: str, own_headers: Mapping[str, str], health: TransportHealth) -> AsyncIterator[Any]:
    async with (
        http_client(
            # Uncompressed, so that the limit on a message holds for what it unpacks to.
            headers={"Accept-Encoding": "identity", **own_headers},
            # Each request has a deadline of its own.
            timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
            event_hooks={"response": [partial(_inspect, health)]},
        ) as client,
        streamable_http_client(
            url, http_client=client, max_sse_event_size=LARGEST_MESSAGE, keep_open_on_network_error=True
        ) as streams,
    ):
        yield streams


async def _inspect(health: TransportHealth, response: httpx2.Response) -> None:
    if response.request.method == "POST":
        health.cause = _refusal(response) if response.is_error else ""
    is_events = response.headers.get("content-type", "").lower().startswith("text/event-stream")
    if not is_events and isinstance(response.stream, httpx2.AsyncByteStream):
        response.stream = _Bounded(response.stream, health)


def _refusal(response: httpx2.Response) -> str:
    status = response.status_code
    if status == httpx2.codes.NOT_FOUND and "Mcp-Session-Id" in response.request.headers:
        return "it has forgotten this connection"
    return f"it answered {status}" + (f"; check '{_TO_CHECK[status]}'" if status in _TO_CHECK else "")


class _Bounded(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream, health: TransportHealth) -> None:
        self._stream, self._health = stream, health

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            if (size := size + len(chunk)) > LARGEST_MESSAGE:
                self._health.cause = TOO_LARGE
                raise httpx2.ReadError(TOO_LARGE)
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


def environment(name: str, settings: McpSettings, secrets: Secrets) -> dict[str, str]:
    inherited = {each: value for each in settings.inherit_env if (value := secrets.get(each))}
    own = {theirs: secrets.require(ours, f"mcp.{name}") for theirs, ours in settings.secret_env.items()}
    # npx and uvx download the server, which in turn may call out.
    return inherited | variables_for_programs() | settings.env | own


@asynccontextmanager
async def stdio(
    settings: McpSettings, variables: Mapping[str, str], secrets: Secrets, health: TransportHealth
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
        raise ServerUnreachable(
            f"there is no program “{name}”; install it, or give its whole path in 'command'"
        )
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
    def __init__(self, process: Process, secrets: Secrets, health: TransportHealth) -> None:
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
