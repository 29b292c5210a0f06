"""Channels are learnt without waiting a turn, and one that is private is never taken for public."""

import asyncio
from collections import Counter

import pytest

from bot.platforms.slack.directory import SlackDirectory
from bot.platforms.slack.installation import Credentials
from bot.platforms.slack.platform import connect
from core.config.settings import Settings, Slack
from core.policy.identities import identities_of
from tests.standins.slack import SlackStandin


@pytest.fixture
async def slack():
    async with SlackStandin() as slack:
        yield slack


@pytest.fixture
async def directory(slack):
    async with connect(Slack(api_url=slack.api_url), Credentials(slack.bot_token, None, "s")) as link:
        yield SlackDirectory(link.api, link.me, Settings(), identities_of(Settings()))


async def test_past_the_rate_limit_one_list_answers_for_all_channels(slack, directory):
    for number in range(50):
        slack.add_channel(f"C{number}", f"team-{number}", private=number % 2 == 1, members=["UALICE"])

    found = await asyncio.gather(*(directory.channel(f"C{number}") for number in range(50)))

    assert [(each.name, each.is_private) for each in found] == [(f"team-{n}", n % 2 == 1) for n in range(50)]
    called = Counter(each.method for each in slack.calls)
    assert (called["conversations.info"] < 25, called["users.conversations"]) == (True, 1)


@pytest.mark.parametrize("told_by", ["event", "list"])
async def test_a_channel_that_was_public_a_moment_ago_is_private_once_slack_says_so(
    slack, directory, told_by
):
    slack.add_channel("CTEAM", "team")
    await directory.channels_of(slack.bot_user)
    assert not (await directory.channel("CTEAM")).is_private

    slack.add_channel("CTEAM", "team", private=True, members=["UALICE"])
    if told_by == "event":
        directory.note_event({"event": {"channel": "CTEAM", "channel_type": "group"}})
    else:
        await directory.channels_of(slack.bot_user, fresh=True)

    assert (await directory.channel("CTEAM")).is_private
