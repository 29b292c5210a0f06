"""A way to Slack whose tokens have been shown to work."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from bot.platforms.slack.receiver import issue_url
from bot.slack.api import SlackApi, SlackUnavailable, open_http
from bot.slack.installation import Credentials, Installation, identify
from bot.slack.pacing import Pacer
from core.config.settings import Slack


@dataclass(frozen=True)
class Connection:
    api: SlackApi
    me: Installation
    credentials: Credentials


@asynccontextmanager
async def connect(settings: Slack, credentials: Credentials) -> AsyncIterator[Connection]:
    async with open_http() as http:
        api = SlackApi(http, settings.api_url, credentials.bot_token, Pacer(settings.rate_scale))
        me = await identify(api)
        if credentials.app_token:
            # Only a wrong token is fatal. The socket waits out a rate limit by itself.
            with suppress(SlackUnavailable):
                await issue_url(api, credentials.app_token)
        yield Connection(api, me, credentials)
