"""How the contract suite acts as people on each platform, and sees what they would see.

Every platform has the same cast. Alice and Bob approve, Bob as a member of `group`, and Carol doesn't.
Only Alice is in the private channel, and the guest is in just one.
A message has `channel`, `ts`, `thread_ts`, `content` and `pings`,
and `files` if the platform has them. Only a platform with buttons needs `labels`, `press` and `tick`.
"""

from contextlib import asynccontextmanager

from bot.platforms.slack.platform import connect_slack
from bot.platforms.slack.settings import SLACK_SYNTAX
from tests.e2e.world import EXPECTED_REFUSALS, FAST, holding
from tests.standins import chat
from tests.standins.slack import SlackStandin, composer
from tests.standins.slack.blocks import with_ids
from tests.standins.slack.reading import controls


class MemoryDriver:
    alice, bob, carol, guest, group = "sam", "uma", "dora", chat.GUEST, "reviewers"
    bot, other_bot, nobody = chat.BOT, chat.OTHER_BOT, "nemo"
    channel, other_channel, private_channel, unknown_channel = "dock", "square", "cellar", "attic"
    guests_channel = "lobby"
    alice_name, channel_name = "Sam", "shipping"
    hostile = "+uma @uma @reviewers"
    """All that would notify someone, if it were taken as markup."""
    syntax = chat.SYNTAX

    def __init__(self):
        self._chat = chat.MemoryChat()
        self.connect, self.tables, self.variables = self._chat.connect, {}, {}

    @classmethod
    @asynccontextmanager
    async def open(cls):
        yield cls()

    @property
    def is_listening(self):
        return self._chat.listener is not None

    def mention(self, person):
        return f"+{person}"

    def direct_channel(self, person):
        return chat.DIRECT + person

    def write(self, text, user, channel, thread_ts):
        return self._chat.add(channel, thread_ts, user, text)

    async def deliver(self, message):
        await self._chat.deliver(message)

    def is_acknowledged(self, message):
        return message.acknowledged

    def posts(self):
        """All that the bot has posted, in order within each channel."""
        return [each for each in self._chat.messages if each.user == self.bot]

    def private_replies(self, person):
        return []

    def lose_reply_to(self, text):
        self._chat.replies_to_lose.append(text)


class SlackDriver:
    alice, bob, carol, guest, group = "UALICE", "UBOB", "UCAROL", "UGUEST", "SREVIEWERS"
    bot, other_bot, nobody = "USMITH", "UALERTS", "UNEMO"
    channel, other_channel, private_channel, unknown_channel = "CGENERAL", "CRANDOM", "CPLANS", "CATTIC"
    guests_channel = "CLOBBY"
    alice_name, channel_name = "Alice", "general"
    hostile = "<@UBOB> <!subteam^SREVIEWERS> <!channel> <!here|here> @everyone"
    syntax = SLACK_SYNTAX
    connect = staticmethod(connect_slack)

    def __init__(self, slack):
        self._slack = slack
        slack.add_group(self.group, [self.bob])
        slack.add_channel(self.other_channel, "random")
        slack.add_channel(self.guests_channel, "visitors")
        slack.channels[self.guests_channel].invited.add(self.guest)
        slack.add_channel(self.private_channel, "plans", private=True, members=[self.alice])
        self.tables = {"slack": {"api_url": slack.api_url, "rate_scale": FAST}}
        self.variables = {"SLACK_BOT_TOKEN": slack.bot_token, "SLACK_APP_TOKEN": slack.app_token}

    @classmethod
    @asynccontextmanager
    async def open(cls):
        async with SlackStandin() as slack:
            yield cls(slack)
        expected = {*EXPECTED_REFUSALS, "user_not_found"}
        assert [each for each in slack.rejections if each.error not in expected] == []

    @property
    def is_listening(self):
        return bool(self._slack.sockets)

    def mention(self, person):
        return f"<@{person}>"

    def direct_channel(self, person):
        return self._slack.dm(person)

    def write(self, text, user, channel, thread_ts):
        return self._slack.store(
            channel,
            user,
            text=composer.wire_text(text),
            blocks=with_ids(composer.rich_text(text)),
            thread_ts=thread_ts,
        )

    async def deliver(self, message):
        await self._slack.deliver(message)

    def is_acknowledged(self, message):
        deliveries = self._slack.courier.deliveries
        return any(each.acked for each in deliveries if each.payload.get("event", {}).get("ts") == message.ts)

    def posts(self):
        channels = self._slack.history.values()
        return [each for channel in channels for each in channel.values() if each.user == self.bot]

    def private_replies(self, person):
        return self._slack.ephemerals(person)

    def lose_reply_to(self, text):
        self._slack.fail("chat.postMessage", "lost_reply", when=holding(text))

    def labels(self, message):
        """Of its buttons and checkboxes."""
        boxes = [option for _, each in controls(message.blocks, "checkboxes") for option in each["options"]]
        return [*message.buttons, *(each["text"]["text"] for each in boxes)]

    async def press(self, message, label, user):
        await self._slack.click(message, label, user)

    async def tick(self, message, labels, user):
        await self._slack.tick(message, *labels, user=user)


DRIVERS = {"memory": MemoryDriver, "slack": SlackDriver}
