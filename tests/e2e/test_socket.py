"""The socket to Slack heals by itself."""

from tests.e2e.world import open_world
from tests.support import until

PING_FRAME = b"\x89\x00"


async def test_a_deaf_socket_fails_readiness_then_recovers_with_one_socket_and_catches_up(tmp_path):
    async with open_world(tmp_path) as world:
        slack, service = world.slack, world.service
        root = await world.ask("Before.")
        await world.finished(root)

        async def is_unready():
            return not await service.is_ready()

        reconnecting = slack.hold("apps.connections.open")
        slack.answer_pings = False
        await until(is_unready, "the silence to be noticed")
        missed = await world.reply(root, "Caught up.", deliver=False)
        slack.answer_pings = True
        reconnecting.release()
        for _ in range(5):
            await until(lambda: slack.sockets, "a new socket")
            await slack.drop_sockets()
            await until(is_unready, "the drop to be noticed")

        await until(service.is_ready)
        await world.finished(missed)
        assert (slack.sockets, world.count(root, "Caught up.")) == (1, 1)


async def test_a_socket_that_slack_retires_is_replaced(tmp_path):
    async with open_world(tmp_path) as world:
        await world.slack.disconnect("refresh_requested")

        await world.finished(await world.ask("Still here."))
        assert world.slack.sockets == 1


async def test_a_socket_that_resets_in_the_middle_of_a_ping_is_replaced(tmp_path):
    async with open_world(tmp_path) as world:
        world.slack.socket_mode.drop(last_bytes=PING_FRAME * 3)

        await world.finished(await world.ask("Still here."))
