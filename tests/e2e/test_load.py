"""Fifty threads at once, within Slack's real rate tiers."""

import asyncio

import pytest

from tests.e2e.world import COUNT, open_world
from tests.standins.model import call
from tests.support import until

THREADS, CHANNELS = 50, 5


@pytest.mark.timeout(300)
async def test_every_card_and_answer_arrives_exactly_once_and_ahead_of_progress(tmp_path):
    async with open_world(tmp_path, projects={"shop": {"mode": "edit"}}, slack={"rate_scale": 1}) as world:
        slack = world.slack
        slack.enforce_rate_limits()
        for number in range(CHANNELS):
            slack.add_channel(f"CTEAM{number}", f"team-{number}")

        async def story(number):
            steps = call("read", path="rates.py"), COUNT, f"Answer {number}."
            root = await world.ask(*steps, channel=f"CTEAM{number % CHANNELS}")
            await slack.click(await slack.wait_for(root, button="Approve", timeout=120), "Approve")
            await slack.wait_for(root, f"Answer {number}.", timeout=120)
            return root

        roots = await asyncio.gather(*map(story, range(THREADS)))
        owed = "select count(*) from slack_outbox where status != 'done' and key like ?"
        assert world.query(owed, "reaction/%") != [(0,)]
        await until(
            lambda: world.query(owed, "card/%") == world.query(owed, "result/%") == [(0,)], timeout=120
        )

        seen = [
            (world.count(root, "Approved by"), world.count(root, "Answer "), world.executions(root))
            for root in roots
        ]
        assert seen == [(1, 1, 1)] * THREADS
        assert max(len(slack.replies(root)) for root in roots) <= 3
        assert (slack.throttled, slack.unacked) == (0, [])
