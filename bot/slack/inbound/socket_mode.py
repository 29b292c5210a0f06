"""Slack over Socket Mode: one socket, replaced whenever it closes or stops answering pings."""

import asyncio
from collections.abc import Callable
from typing import Any

import aiohttp
import structlog

from bot.slack.api import SlackApi, SlackRefusal, SlackTokenRefused, SlackUnavailable
from bot.slack.inbound.intake import Intake
from core.errors import ConfigError

# A socket that misses a pong for half of this again is given up.
PING_SECONDS = 8
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.25, 30
STEADY_SECONDS = 10

logger = structlog.get_logger()


async def issue_url(api: SlackApi, app_token: str) -> str:
    try:
        return str((await api.call("apps.connections.open", app_token=app_token))["url"])
    except (SlackTokenRefused, SlackRefusal) as error:
        raise ConfigError(
            f"Slack refused SLACK_APP_TOKEN ({error}). Make an app-level token with connections:write "
            "under Basic Information, and switch Socket Mode on."
        ) from None


class SocketMode:
    def __init__(self, api: SlackApi, app_token: str, intake: Intake, on_connect: Callable[[], None]) -> None:
        self._api, self._app_token, self._intake, self._on_connect = api, app_token, intake, on_connect
        self.connected = False

    async def run(self) -> None:
        pause = 0.0
        while True:
            opened_at = asyncio.get_running_loop().time()
            try:
                await self._listen(await issue_url(self._api, self._app_token))
            except Exception as error:
                logger.warning("The socket to Slack failed", cause=str(error) or type(error).__name__)
                if isinstance(error, SlackUnavailable) and error.retry_after:
                    await asyncio.sleep(error.retry_after)
            was_steady = asyncio.get_running_loop().time() - opened_at > STEADY_SECONDS
            pause = 0 if was_steady else min(max(2 * pause, FIRST_PAUSE_SECONDS), LONGEST_PAUSE_SECONDS)
            await asyncio.sleep(pause)

    async def _listen(self, url: str) -> None:
        timeout = aiohttp.ClientWSTimeout(ws_close=1)
        connecting = self._api.http.ws_connect(url, heartbeat=PING_SECONDS, timeout=timeout)
        async with connecting as socket, asyncio.TaskGroup() as storing:
            try:
                await self._read_frames(socket, storing)
            except (aiohttp.ClientError, OSError) as error:
                # Raised from here, it would cancel the deliveries that are being stored.
                logger.warning("The socket to Slack broke", cause=repr(error))
            finally:
                self.connected = False

    async def _read_frames(self, socket: aiohttp.ClientWebSocketResponse, storing: asyncio.TaskGroup) -> None:
        async for frame in socket:
            match _parse(frame):
                case {"type": "hello"} as hello:
                    self._greet(hello.get("num_connections", 1))
                case {"type": "disconnect"}:
                    return
                case {"envelope_id": envelope_id, "payload": payload}:
                    storing.create_task(self._store_then_acknowledge(socket, envelope_id, payload))

    def _greet(self, connections: int) -> None:
        self.connected = True
        self._on_connect()
        if connections > 1 and not self._intake.database.is_shared:
            logger.warning(
                "This Slack app has other open sockets; another process may take some of its messages"
            )

    async def _store_then_acknowledge(
        self, socket: aiohttp.ClientWebSocketResponse, envelope_id: str, payload: dict[str, Any]
    ) -> None:
        try:
            await self._intake.take(payload)
            await socket.send_json({"envelope_id": envelope_id})
        except Exception as error:
            logger.error("A delivery was not acknowledged, so Slack will send it again", cause=repr(error))


def _parse(frame: aiohttp.WSMessage) -> Any:
    try:
        return frame.json() if frame.type is aiohttp.WSMsgType.TEXT else None
    except ValueError:
        return None
