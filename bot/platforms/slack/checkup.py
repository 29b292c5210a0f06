"""What `doctor` can find wrong on Slack's side."""

from collections.abc import AsyncIterator

from bot.chat.platform import PlatformRefusal, PlatformUnavailable
from bot.platforms.slack.directory import MOST_CHANNEL_PAGES, is_group, listed_ids
from bot.platforms.slack.manifest import SCOPES
from bot.platforms.slack.platform import SlackConnection
from bot.platforms.slack.receiver import greeting
from core.config.settings import Settings
from core.errors import ConfigError


async def way_in(slack: SlackConnection) -> str:
    who = f"@{slack.me.name} in {slack.me.team}"
    if not slack.credentials.app_token:
        return f"{who}, over HTTP"
    try:
        await greeting(slack.api, slack.credentials.app_token)
    except PlatformUnavailable as error:
        raise ConfigError(f"{error}.") from None
    return f"{who}, over Socket Mode"


async def problems(slack: SlackConnection, settings: Settings) -> AsyncIterator[str]:
    for scope, feature in SCOPES.items():
        if scope not in slack.me.scopes:
            # Slack doesn't tell which events an app gets, so only the whole manifest is sure to mend both.
            yield (
                f"The scope {scope} is missing (for {feature}). Paste what `threadsmith manifest` prints "
                "into the app's App Manifest page, then install the app again."
            )
    for problem in await _channels(slack, settings):
        yield problem
    for slack_id in sorted(listed_ids(settings)):
        if unknown := await _listed(slack, slack_id):
            yield unknown


async def _channels(slack: SlackConnection, settings: Settings) -> list[str]:
    wanted = {channel: name for name, project in settings.projects.items() for channel in project.channels}
    wanted |= {hook.channel: f"the {name} hook" for name, hook in settings.hooks.items() if hook.channel}
    if not wanted:
        return []
    listing = slack.api.pages("users.conversations", "channels", MOST_CHANNEL_PAGES, types=slack.me.listable)
    try:
        joined = {name async for channel in listing for name in (channel["id"], f"#{channel['name']}")}
    except PlatformRefusal as error:
        return [f"Can't check the bot's channels. {error}."]
    return [
        f"The bot isn't in {channel}, a channel of {project}. Type /invite @{slack.me.name} there."
        for channel, project in wanted.items()
        if channel not in joined
    ]


async def _listed(slack: SlackConnection, slack_id: str) -> str | None:
    try:
        if is_group(slack_id):
            await slack.api.read("usergroups.users.list", usergroup=slack_id)
        else:
            await slack.api.read("users.info", user=slack_id)
    except PlatformRefusal as error:
        # A missing scope has been reported already.
        return (
            None
            if error.code == "missing_scope"
            else f"{slack_id} is in the config, but Slack says {error.code}."
        )
    return None
