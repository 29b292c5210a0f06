"""Fifty threads at once, within Slack's real rate tiers."""

import asyncio

import pytest

from tests.e2e.world import COUNT, open_world
from tests.standins.model import Hold, call
from tests.support import until

THREADS, CHANNELS = 50, 5


@pytest.mark.timeout(300)
async def test_every_card_and_answer_arrives_exactly_once(tmp_path):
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
        owed = "select count(*) from chat_outbox where status != 'done' and key like ?"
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


async def test_answers_go_before_progress_when_slack_holds_a_channel_back(tmp_path):
    async with open_world(tmp_path, slack={"rate_scale": 1}) as world:
        await world.finished(await world.ask("Warmed up."))
        await world.settle()
        slack, thinking = world.slack, Hold()
        slack.fail("chat.postMessage", 429, times=1000, when=lambda _: is_throttled)
        is_throttled = True
        await world.ask(thinking)
        await thinking.reached()
        answered = await world.ask("The answer.")
        await until(lambda: answered.reactions == {"white_check_mark"})
        refused = len(slack.calls)
        await until(lambda: any(args.get("text") == "The answer." for _, args in slack.calls[refused:]))
        is_throttled, calls_before = False, len(slack.calls)

        await slack.wait_for(answered, "The answer.")
        await world.settle()
        posts = [args["text"] for method, args in slack.calls[calls_before:] if method == "chat.postMessage"]
        assert posts[-2:] == ["The answer.", "Working on shop…"]
