"""Who is asking, in a message that has a `bot_id`: a person through an app, a listed bot, or nobody."""

import structlog
from cachetools import LRUCache

from bot.chat.incoming import BOT_PREFIX
from bot.chat.platform import PlatformRefusal
from bot.platforms.slack.api import SlackApi
from bot.platforms.slack.incoming_text import mentioned_users
from bot.platforms.slack.installation import Installation
from bot.platforms.slack.payloads import ASKER, Payload, app_name
from core.config.settings import Settings

MOST_REMEMBERED = 10_000
SLACKBOT = "USLACKBOT"
"""It posts reminders, and `users.info` doesn't call it a bot."""

logger = structlog.get_logger()


class Authors:
    def __init__(self, api: SlackApi, me: Installation, settings: Settings) -> None:
        self._api, self._me, self._settings = api, me, settings
        self._is_person: LRUCache[str, bool] = LRUCache(MOST_REMEMBERED)

    async def in_payload(self, payload: Payload) -> Payload:
        """With `ASKER` set in its event's messages."""
        if (event := payload.get("event", {})).get("type") not in ("message", "app_mention"):
            return payload
        event = await self.in_message(event)
        if event["type"] == "app_mention" and event.get("bot_id") and ASKER not in event:
            # Slack shows a workflow's id nowhere else.
            logger.info(
                "A bot that slack.bots doesn't list mentioned me", bot=event["bot_id"], name=app_name(event)
            )
        versions = {
            it: await self.in_message(event[it]) for it in ("message", "previous_message") if event.get(it)
        }
        return {**payload, "event": {**event, **versions}}

    async def in_message(self, message: Payload) -> Payload:
        bot_id, user = message.get("bot_id"), message.get("user")
        if bot_id in (None, self._me.bot_id) or user == self._me.user_id:
            return message
        if user and message.get("subtype") != "bot_message" and await self._is_a_person(user):
            return {**message, ASKER: user}
        listed = set(self._settings.slack.bots)
        if listed & {bot_id, user} and self._me.user_id in mentioned_users(message):
            return {**message, ASKER: f"{BOT_PREFIX}{user if user in listed else bot_id}"}
        return message

    async def _is_a_person(self, user: str) -> bool:
        """Only Slack's directory tells. A bot never becomes a person, so each is asked about once."""
        if user not in self._is_person:
            try:
                is_bot = user == SLACKBOT or (await self._api.read("users.info", user=user))["user"].get(
                    "is_bot"
                )
            except PlatformRefusal:
                is_bot = True
            self._is_person[user] = not is_bot
        return self._is_person[user]
