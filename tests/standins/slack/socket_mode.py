"""Slack's end of Socket Mode."""

import asyncio
import contextlib
import uuid
from dataclasses import dataclass, field

from aiohttp import WSMsgType, web

from .delivery import NotAcknowledged
from .directory import APP

MOST_CONNECTIONS = 10


@dataclass(eq=False)
class Connection:
    socket: web.WebSocketResponse
    transport: asyncio.Transport
    retired: bool = False
    awaited: dict[str, asyncio.Future] = field(default_factory=dict)  # acknowledgements, by envelope


class SocketMode:
    def __init__(self, on_connect):
        self.answer_pings = True
        self.connections = []
        self._on_connect = on_connect
        self._tickets = set()
        self._sent = 0

    def issue_ticket(self):
        self._tickets.add(ticket := uuid.uuid4().hex)
        return ticket

    async def serve(self, request):
        if request.query.get("ticket") not in self._tickets:
            raise web.HTTPUnauthorized(text="each address from apps.connections.open works once")
        self._tickets.remove(request.query["ticket"])
        socket = web.WebSocketResponse(autoping=False)
        await socket.prepare(request)
        with contextlib.suppress(ConnectionError):
            if len(self.connections) < MOST_CONNECTIONS:
                await self._converse(Connection(socket, request.transport))
            else:
                await socket.send_json({"type": "disconnect", "reason": "too_many_websockets"})
        return socket

    async def send(self, delivery):
        usable = [connection for connection in self.connections if not connection.retired]
        if not usable:
            raise NotAcknowledged("no_socket")
        self._sent += 1
        connection, envelope = usable[self._sent % len(usable)], _envelope(delivery)
        ack = connection.awaited[envelope["envelope_id"]] = asyncio.get_running_loop().create_future()
        try:
            with contextlib.suppress(ConnectionError):
                await connection.socket.send_json(envelope)
            if (frame := await ack) is None:
                raise NotAcknowledged("socket_closed")
            return frame.get("payload")
        finally:
            del connection.awaited[envelope["envelope_id"]]

    async def disconnect(self, reason):
        for connection in list(self.connections):
            connection.retired = reason != "warning"
            with contextlib.suppress(ConnectionError):
                await connection.socket.send_json({"type": "disconnect", "reason": reason})

    def drop(self, last_bytes=b""):
        while self.connections:
            transport = self.connections.pop().transport
            transport.write(last_bytes)
            transport.abort()

    async def _converse(self, connection):
        self.connections.append(connection)
        try:
            await connection.socket.send_json(_hello(len(self.connections)))
            self._on_connect()
            async for frame in connection.socket:
                if frame.type == WSMsgType.PING and self.answer_pings:
                    await connection.socket.pong(frame.data)
                elif frame.type == WSMsgType.TEXT:
                    ack = frame.json()
                    _resolve(connection.awaited.get(ack.get("envelope_id")), ack)
        finally:
            if connection in self.connections:
                self.connections.remove(connection)
            for waiting in connection.awaited.values():
                _resolve(waiting, None)


def _resolve(future, result):
    if future and not future.done():
        future.set_result(result)


def _hello(connections):
    return {
        "type": "hello",
        "num_connections": connections,
        "connection_info": {"app_id": APP},
        "debug_info": {"host": "standin", "approximate_connection_time": 18060},
    }


def _envelope(delivery):
    is_event = delivery.kind == "events_api"
    retries = {"retry_attempt": delivery.retry, "retry_reason": "timeout" if delivery.retry else ""}
    return {
        "envelope_id": str(uuid.uuid4()),
        "type": delivery.kind,
        "payload": delivery.payload,
        "accepts_response_payload": not is_event,
    } | (retries if is_event else {})
