"""Slack as a ChatPlatform."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial

import structlog

from bot.chat.incoming import cleaned
from bot.chat.platform import (
    BuildPlatform,
    Capabilities,
    Identity,
    PlatformServices,
    PlatformUnavailable,
    Store,
)
from bot.platforms.slack.api import SlackApi, open_http
from bot.platforms.slack.authors import Authors
from bot.platforms.slack.directory import SlackDirectory
from bot.platforms.slack.installation import Credentials, Installation, identify, read_credentials
from bot.platforms.slack.pacing import Pacer
from bot.platforms.slack.payloads import Payload, read_payload
from bot.platforms.slack.reader import SlackReader
from bot.platforms.slack.receiver import SlackReceiver, issue_url
from bot.platforms.slack.transport import SlackTransport
from core.config.live import check_reloads, on_reload
from core.config.loading import Config
from core.config.secrets import Secrets
from core.config.settings import Settings, Slack
from core.errors import ConfigError

logger = structlog.get_logger()


@dataclass(frozen=True)
class SlackConnection:
    """A way to Slack whose tokens have been shown to work."""

    api: SlackApi
    me: Installation
    credentials: Credentials


@asynccontextmanager
async def connect(settings: Slack, credentials: Credentials) -> AsyncIterator[SlackConnection]:
    async with open_http() as http:
        api = SlackApi(http, settings.api_url, credentials.bot_token, Pacer(settings.rate_scale))
        me = await identify(api)
        if credentials.app_token:
            # Only a wrong token is fatal. The socket waits out a rate limit by itself.
            with suppress(PlatformUnavailable):
                await issue_url(api, credentials.app_token)
        yield SlackConnection(api, me, credentials)


@asynccontextmanager
async def connect_slack(config: Config) -> AsyncIterator[BuildPlatform | None]:
    if not (credentials := read_credentials(config.secrets)):
        yield None
        return
    async with connect(config.settings.slack, credentials) as slack:
        check_reloads(config.settings, partial(_check_new_tokens, slack, config.secrets))
        yield partial(SlackPlatform, slack)


async def _check_new_tokens(slack: SlackConnection, old: Secrets, _: Settings, secrets: Secrets) -> None:
    was, new = read_credentials(old), read_credentials(secrets)
    assert was and new, "a reload neither adds nor removes Slack"
    if new.bot_token != was.bot_token:
        me = await identify(SlackApi(slack.api.http, slack.api.url, new.bot_token, slack.api.pacer))
        if (me.team_id, me.user_id) != (slack.me.team_id, slack.me.user_id):
            raise ConfigError(
                f"SLACK_BOT_TOKEN is now that of @{me.name} in {me.team}. Another bot takes a restart."
            )
    if new.app_token and new.app_token != was.app_token:
        with suppress(PlatformUnavailable):
            await issue_url(slack.api, new.app_token)


class SlackPlatform:
    def __init__(self, slack: SlackConnection, services: PlatformServices) -> None:
        settings, secrets = services.settings, services.secrets
        self._slack, self._secrets, self._expects_other_nodes = slack, secrets, services.has_other_nodes
        self._settings = settings
        can = Capabilities(
            buttons=True, private_replies=True, reactions=True, files=True, status=slack.me.is_agent
        )
        self.me = Identity(slack.me.user_id, slack.me.name, "Slack", can, slack.me.team)
        self.directory = SlackDirectory(slack.api, slack.me, settings, services.identities)
        self._authors = authors = Authors(slack.api, slack.me, settings)
        self.reader = SlackReader(
            slack.api, slack.me, secrets, settings.server.data_dir, authors, self.directory
        )
        self.transport = SlackTransport(slack.api, slack.me, services.blobs)

    def receiver(self, store: Store, on_connect: Callable[[], None]) -> SlackReceiver:
        async def take(payload: Payload) -> None:
            self.directory.note_event(payload)
            try:
                found = read_payload(
                    await self._authors.in_payload(cleaned(payload, self._secrets)), self.me.id
                )
            except (KeyError, TypeError, ValueError, AttributeError, RecursionError) as error:
                # Slack would only send the same thing again.
                logger.warning(
                    "A delivery from Slack has an unknown shape and was dropped", cause=repr(error)
                )
                return
            if found:
                await store(*found)

        api, credentials = self._slack.api, self._slack.credentials
        receiver = SlackReceiver(
            api, credentials, take, on_connect, expects_other_nodes=self._expects_other_nodes
        )

        def rotate() -> None:
            if new := read_credentials(self._secrets):
                api.use_token(new.bot_token)
                receiver.use_credentials(new)

        on_reload(self._settings, rotate)
        return receiver
