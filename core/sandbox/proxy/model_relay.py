"""Carries an agent's requests to its model, and swaps the stand-in that it holds for the real key."""

import asyncio
import re
import socket
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from secrets import compare_digest, token_hex
from urllib.parse import unquote

import h11
import httpx2

from core.config.network import proxy_secrets
from core.config.secrets import REDACTED, SHORTEST_SECRET, encoded_forms, query_secrets
from core.network.obstacles import obstacle_behind
from core.network.proxies import ProxyVariables
from core.sandbox.proxy.requests import MODEL_PATH, reply
from core.sandbox.proxy.server import PORT
from core.url_queries import below

URL_INSIDE = f"http://127.0.0.1:{PORT}{MODEL_PATH}"
LARGEST_REQUEST = 32_000_000
MOST_AT_ONCE = 8
UPLOAD_SECONDS = 60
TIMEOUT = httpx2.Timeout(600, connect=15)
_CHUNK = 256 * 1024
_KEY_HEADERS = (b"authorization", b"x-api-key", b"api-key", b"x-goog-api-key")
# A list of what passes, because headers such as X-Forwarded-Host or X-Original-URL can move a request.
_SENT = re.compile(rb"accept|content-(type|encoding)|user-agent|x-app|(anthropic|openai|x-stainless)-.*")
_RETURNED = re.compile(rb"content-type|retry-after(-ms)?|x-should-retry|(x-)?request-id|.*ratelimit.*")
# No part begins with a dot, and nothing is escaped: servers differ in where they think such paths lead.
_TARGET = re.compile(rb"(?:http://[^/]+)?%b((?:/\w[\w.:@-]*)*/?(?:\?[\w.=&%%-]*)?)" % MODEL_PATH.encode())


class _RelayRefusal(Exception):
    """Holds a status and a reason."""


@dataclass(frozen=True)
class ModelRelay:
    http: httpx2.AsyncClient
    url: str = field(repr=False)
    key: str | None = field(repr=False)
    stand_in: str = field(default_factory=lambda: f"threadsmith-{token_hex(16)}")
    """Worth nothing outside this sandbox, or after this turn."""
    _room: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(MOST_AT_ONCE))

    async def serve(self, client: socket.socket, received: bytes) -> None:
        peer = h11.Connection(h11.SERVER)
        peer.receive_data(received)
        try:
            async with self._room:
                await self._carry(client, peer)
        except _RelayRefusal as refusal:
            await asyncio.get_running_loop().sock_sendall(client, reply(*refusal.args))

    async def _carry(self, client: socket.socket, peer: h11.Connection) -> None:
        request, body = await _read(client, peer)
        if request.method not in (b"GET", b"POST") or not (target := _TARGET.fullmatch(request.target)):
            raise _RelayRefusal(
                "403 Forbidden", "it takes GET and POST, for plain paths below the model's URL."
            )
        url, headers = below(self.url, target[1].decode()), self._headers(request)
        try:
            async with self.http.stream(
                request.method.decode(), url, headers=headers, content=body, follow_redirects=False
            ) as response:
                await self._return(response, client, peer)
        except httpx2.HTTPError as error:
            if peer.our_state is h11.SEND_RESPONSE:
                why = f"the model can't be reached ({obstacle_behind(error) or type(error).__name__})."
                raise _RelayRefusal("502 Bad Gateway", why) from None

    def _headers(self, request: h11.Request) -> list[tuple[bytes, bytes]]:
        keyed = [
            name
            for name, value in request.headers
            if name in _KEY_HEADERS and compare_digest(value.rpartition(b" ")[2], self.stand_in.encode())
        ]
        if not keyed:
            raise _RelayRefusal("401 Unauthorized", "send the value of {model_key} as the API key.")
        headers = [(name, value) for name, value in request.headers if _SENT.fullmatch(name)]
        if self.key:
            headers.append((keyed[0], b"Bearer " * (keyed[0] == b"authorization") + self.key.encode()))
        return headers

    async def _return(self, response: httpx2.Response, client: socket.socket, peer: h11.Connection) -> None:
        async def send(event: h11.Event) -> None:
            await asyncio.get_running_loop().sock_sendall(client, peer.send(event) or b"")

        in_query = query_secrets(self.url)
        secrets = {self.key or "", *in_query, *map(unquote, in_query)}
        if response.is_error:
            # It may be a proxy's page, which quotes the request.
            secrets.update(encoded_forms(proxy_secrets(ProxyVariables.of_process().values)))
        keys = sorted(
            (each.encode() for each in secrets if len(each) >= SHORTEST_SECRET), key=len, reverse=True
        )
        headers = [
            (name, value)
            for name, value in response.headers.raw
            if _RETURNED.fullmatch(name.lower()) and not any(key in value for key in keys)
        ]
        await send(
            h11.Response(status_code=response.status_code, headers=[*headers, (b"connection", b"close")])
        )
        chunks: AsyncIterator[bytes] = response.aiter_bytes()
        for key in keys:
            chunks = without(key, chunks)
        async for chunk in chunks:
            await send(h11.Data(chunk))
        await send(h11.EndOfMessage())


async def without(key: bytes, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """Servers quote a key that they refuse. Only an end that may begin the key is held back."""
    held = b""
    async for chunk in chunks:
        *whole, last = (held + chunk).split(key)
        size = next((size for size in range(len(key) - 1, 0, -1) if last.endswith(key[:size])), 0)
        held = last[len(last) - size :]
        yield REDACTED.encode().join([*whole, last[: len(last) - size]])
    yield held


async def _read(client: socket.socket, peer: h11.Connection) -> tuple[h11.Request, bytes]:
    loop, body = asyncio.get_running_loop(), bytearray()
    try:
        request = peer.next_event()
        if peer.they_are_waiting_for_100_continue:
            await loop.sock_sendall(client, b"HTTP/1.1 100 Continue\r\n\r\n")
        async with asyncio.timeout(UPLOAD_SECONDS):
            while not isinstance(event := peer.next_event(), h11.EndOfMessage):
                if isinstance(event, h11.Data):
                    body += event.data
                else:
                    await asyncio.sleep(0)
                    peer.receive_data(await loop.sock_recv(client, _CHUNK))
                if len(body) > LARGEST_REQUEST:
                    raise _RelayRefusal("413 Content Too Large", f"it takes up to {LARGEST_REQUEST:,} bytes.")
    except h11.RemoteProtocolError:
        raise _RelayRefusal("400 Bad Request", "that is not a whole HTTP request.") from None
    assert isinstance(request, h11.Request)
    return request, bytes(body)
