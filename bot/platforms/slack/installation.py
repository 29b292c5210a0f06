"""Who the bot is in its workspace, and how Slack reaches it."""

from dataclasses import dataclass

from bot.chat.platform import PlatformRefusal, PlatformUnavailable
from bot.platforms.slack.api import SlackApi, SlackObstructed, SlackTokenRefused
from bot.platforms.slack.settings import SLACK_SECRETS
from core.config.secrets import Secrets
from core.errors import ConfigError

AGENT_SCOPE = "assistant:write"


@dataclass(frozen=True)
class Credentials:
    bot_token: str
    app_token: str | None
    signing_secret: str | None


@dataclass(frozen=True)
class Installation:
    user_id: str
    bot_id: str
    name: str
    team_id: str
    team: str
    enterprise_id: str | None
    url: str
    scopes: frozenset[str]

    @property
    def is_agent(self) -> bool:
        return AGENT_SCOPE in self.scopes

    @property
    def listable(self) -> str:
        """The kinds of channel to ask for. One that lacks its scope would have the whole list refused."""
        return "public_channel,private_channel" + ",mpim" * ("mpim:read" in self.scopes)


def read_credentials(secrets: Secrets) -> Credentials | None:
    """None when Slack is not set up at all."""
    if not any(map(secrets.get, SLACK_SECRETS)):
        return None
    credentials = Credentials(
        secrets.require("SLACK_BOT_TOKEN", "Slack"),
        secrets.get("SLACK_APP_TOKEN"),
        secrets.get("SLACK_SIGNING_SECRET"),
    )
    if not (credentials.app_token or credentials.signing_secret):
        raise ConfigError("Set SLACK_APP_TOKEN (for Socket Mode) or SLACK_SIGNING_SECRET (for HTTP) in .env.")
    for name in ("SLACK_BOT_TOKEN", "SLACK_APP_TOKEN"):
        if not all(" " < character <= "~" for character in secrets.get(name) or ""):
            raise ConfigError(f"{name} has a space or a stray character in it. Copy it again.")
    return credentials


async def identify(api: SlackApi) -> Installation:
    try:
        me = await api.call("auth.test")
    except SlackTokenRefused as error:
        raise ConfigError(
            f"Slack refused SLACK_BOT_TOKEN ({error}). Copy the app's Bot User OAuth Token again."
        ) from None
    except SlackObstructed as error:
        raise ConfigError(f"{error}.") from None
    except (PlatformUnavailable, PlatformRefusal) as error:
        raise ConfigError(f"{error}. Check the network and slack.api_url.") from None
    if not me.get("bot_id"):
        raise ConfigError("SLACK_BOT_TOKEN is not a bot token. Use the one that starts with xoxb-.")
    headers = {name.lower(): value for name, value in me.headers.items()}
    return Installation(
        user_id=me["user_id"],
        bot_id=me["bot_id"],
        name=me.get("user", "smith"),
        team_id=me["team_id"],
        team=me.get("team", me["team_id"]),
        enterprise_id=me.get("enterprise_id"),
        url=me.get("url", "https://slack.com/"),
        scopes=frozenset(scope.strip() for scope in headers.get("x-oauth-scopes", "").split(",")) - {""},
    )
