"""A company's proxy that opens TLS under its own authority, and leads only to stand-ins on loopback."""

import asyncio
import re
from contextlib import closing, suppress
from urllib.parse import quote, urlsplit

from tests.standins.company import PASSWORD, TOKEN, Authority


class InspectingProxy:
    def __init__(self, folder, *, over_tls=False):
        self.authority, self.seen = Authority(folder), []
        """`seen` has the name of each host that was asked for."""
        self.blocks_sockets = False
        self._ports, self._servers, self._tasks, self._over_tls = {}, [], set(), over_tls

    async def __aenter__(self):
        own = self.authority.context_for("localhost") if self._over_tls else None
        self._servers.append(await asyncio.start_server(self._serve, "127.0.0.1", 0, ssl=own))
        self.port = self._servers[0].sockets[0].getsockname()[1]
        self.host = f"{'localhost' if own else '127.0.0.1'}:{self.port}"
        self.url = f"{'https' if own else 'http'}://ci:{quote(PASSWORD, '')}@{self.host}"
        return self

    async def __aexit__(self, *_):
        for each in self._servers:
            each.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks)

    def lead(self, name, url):
        """Returns the stand-in's `url` as it is from behind the proxy."""
        parts = urlsplit(url)
        self._ports[name] = parts.port
        return parts._replace(scheme="https", netloc=name).geturl()

    async def listen_on(self, listener):
        self._servers.append(await asyncio.start_server(self._serve, sock=listener))

    async def _serve(self, reader, writer):
        self._tasks.add(asyncio.current_task())
        with suppress(OSError, EOFError, asyncio.CancelledError), closing(writer.transport):
            await self._carry(reader, writer)

    async def _carry(self, reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        method, target, _ = head.decode().split(" ", 2)
        self.seen.append(name := urlsplit(f"//{target}" if method == "CONNECT" else target).hostname)
        if not re.search(rf"(?im)^proxy-authorization: Basic {re.escape(TOKEN)}\r", head.decode()):
            return await _refuse(writer, "407 Proxy Authentication Required", head)
        if name not in self._ports:
            return await _refuse(writer, "403 Forbidden", head)
        if method == "CONNECT":
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            await writer.start_tls(self.authority.context_for(name))
            head = b""
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._ports[name])
        with closing(far_writer):
            far_writer.write(head)
            await asyncio.gather(self._pipe(reader, far_writer), self._pipe(far_reader, writer))
        return None

    async def _pipe(self, reader, writer):
        with suppress(OSError), closing(writer):
            while chunk := await reader.read(1 << 16):
                if self.blocks_sockets and chunk.startswith(b"HTTP/1.1 101"):
                    return await _refuse(writer, "403 Forbidden", b"")
                writer.write(chunk)
                await writer.drain()
        return None


async def _refuse(writer, status, request):
    """As real ones do, its pages quote the request."""
    head = f"HTTP/1.1 {status}\r\nProxy-Authenticate: Basic\r\nConnection: close"
    writer.write(f"{head}\r\nContent-Length: {len(request)}\r\n\r\n".encode() + request)
    await writer.drain()
