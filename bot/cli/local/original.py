"""Finds out whether the service that a backup is of still runs."""

import asyncio
import random
from contextlib import suppress
from pathlib import Path

import httpx2

from bot.chat.platform import PlatformUnavailable
from bot.platforms.slack.api import SlackApi, open_http
from bot.platforms.slack.installation import read_credentials
from bot.platforms.slack.pacing import Pacer
from bot.platforms.slack.receiver import greeting
from core.artifacts.service import open_store
from core.backup.archive import OriginalService
from core.backup.roll_call import call_the_roll
from core.config.loading import Config
from core.errors import ConfigError
from core.network.clients import http_client
from storage.data_folder import is_in_use
from storage.files.blobs import Blobs

HTTP_SECONDS = 5
HELLO_SECONDS = 10
COUNTS, MOST_SECONDS_BETWEEN_COUNTS = 4, 2.0


async def sign_of_life(config: Config, original: OriginalService) -> str | None:
    """The first that is found, in words. Nothing is asked that the two services don't share."""
    if original.data_dir and _is_used_by_another(config, Path(original.data_dir)):
        return f"its data folder {original.data_dir} is in use"
    if original.public_url and await _answers(original.public_url):
        return f"{original.public_url} answers"
    if (bucket := await _shared_bucket(config, original)) and await call_the_roll(bucket):
        return f"it answers through {bucket.place}"
    # Slack may count a dead socket for hours, so its word holds only where nothing speaks against it.
    if original.is_stopped or not await _keeps_other_sockets(config):
        return None
    if bucket and await call_the_roll(bucket) is False:
        return None
    return "Slack counts another open socket of this app, as it may for hours after a machine is lost"


async def may_be_running(config: Config, original: OriginalService) -> bool:
    try:
        return bool(await sign_of_life(config, original))
    except ConfigError:
        return True


def _is_used_by_another(config: Config, folder: Path) -> bool:
    return folder != config.settings.server.data_dir.resolve() and is_in_use(folder)


async def _answers(url: str) -> bool:
    with suppress(httpx2.HTTPError, httpx2.InvalidURL, TimeoutError, ValueError):
        async with asyncio.timeout(HTTP_SECONDS), http_client(timeout=None) as http:
            # A proxy may answer for a service that is gone.
            return bool((await http.get(f"{url.rstrip('/')}/healthz")).json() == {"alive": True})
    return False


async def _shared_bucket(config: Config, original: OriginalService) -> Blobs | None:
    if not (original.bucket and config.settings.artifacts.bucket):
        return None
    blobs, _ = await open_store(config.settings, config.secrets)
    return blobs if blobs.place == original.bucket else None


async def _keeps_other_sockets(config: Config) -> bool:
    """Nodes that start together count the sockets with which they ask, so each asks again in its own time."""
    for _ in range(COUNTS - 1):
        if not await _has_other_sockets(config):
            return False
        await asyncio.sleep(random.uniform(0, MOST_SECONDS_BETWEEN_COUNTS))
    return await _has_other_sockets(config)


async def _has_other_sockets(config: Config) -> bool:
    """A socket's greeting counts them, unless there are too many for another."""
    if not ((credentials := read_credentials(config.secrets)) and credentials.app_token):
        return False
    settings = config.settings.slack
    try:
        async with asyncio.timeout(HELLO_SECONDS), open_http() as http:
            api = SlackApi(http, settings.api_url, credentials.bot_token, Pacer(settings.rate_scale))
            first = await greeting(api, credentials.app_token)
            return bool(first.get("num_connections", 1) > 1 or first.get("reason") == "too_many_websockets")
    except (PlatformUnavailable, TimeoutError, TypeError) as error:
        raise ConfigError(
            f"Can't ask Slack whether the old service still runs: {str(error) or type(error).__name__}. "
            "Try again, or if it is gone for good, use `serve --take-over`."
        ) from None
