"""Cleanup. Time passes by ageing rows in the database."""

import pytest
import pytest_asyncio

from tests.e2e.world import COUNT, open_world
from tests.standins.model import Hold, call
from tests.support import until

pytestmark = pytest.mark.asyncio(loop_scope="module")

DAY = 86400


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def world(tmp_path_factory):
    server = {"public_url": "http://127.0.0.1:9"}
    async with open_world(tmp_path_factory.mktemp("cleanup"), server=server) as world:
        yield world


def age(world, root, days):
    world.query(
        "update sessions set active_at = active_at - ? where id = ?", days * DAY, world.session_id(root)
    )


async def edited(world):
    root = await world.ask(call("edit", path="rates.py", old="100", new="80"), "Edited.")
    await world.finished(root)
    await world.settle()
    return root


async def cleanup(world, *options):
    code, output, errors = await world.service.run("cleanup", *options)
    assert (code, errors) == (0, "")
    return output.splitlines()


async def test_an_idle_checkout_is_saved_and_removed_and_a_reply_brings_it_back(world):
    idle, fresh, thinking = await edited(world), await edited(world), Hold()
    waiting = await world.ask(COUNT, options="mode=edit")
    working = await world.ask(call("read", path="rates.py"), thinking)
    await world.card(waiting)
    await thinking.reached()
    await world.settle()
    (world.checkout(idle) / "untracked.txt").write_text("never snapshotted\n")
    for root, days in ((idle, 8), (waiting, 100), (working, 100)):
        age(world, root, days)

    assert await cleanup(world, "--dry-run") == [f"Would remove checkout of {world.session_id(idle)} (idle)"]
    assert world.checkout(idle).exists()
    assert await cleanup(world) == [f"Removed checkout of {world.session_id(idle)} (idle)"]
    assert [world.checkout(root).exists() for root in (idle, fresh, working)] == [False, True, True]
    assert list((world.service.data / "trash").iterdir()) == []

    thinking.release()
    await world.slack.click(await world.card(waiting), "Approve")
    reply = await world.reply(idle, call("bash", command="cat rates.py untracked.txt"), "All there.")
    for message in (reply, waiting, working):
        await world.finished(message)
    assert world.results(reply)[-1] == "FREE_FROM = 80\nnever snapshotted\n[Exit code 0.]"
    assert world.count(idle, "was put away while idle") == 1


async def test_old_sessions_and_old_rows_go_and_a_mention_starts_afresh(world):
    old, kept = await edited(world), await edited(world)
    session, folder = world.session_id(old), world.checkout(old).parent
    age(world, old, 91)
    world.query("update chat_inbox set received_at = received_at - ?", 15 * DAY)
    world.query("update chat_outbox set due_since = due_since - ?", 15 * DAY)

    removed = [line.partition(":")[0] for line in await cleanup(world) if "saved work" not in line]
    assert removed[1:] == [f"Removed {kind}" for kind in (f"session {session}", "inbox rows", "outbox rows")]
    assert (folder.exists(), world.checkout(kept).exists()) == (False, True)
    assert world.query("select count(*) from events where session_id = ?", session) == [(0,)]
    again = await world.ask("A new session.", thread=old)
    await world.finished(again)
    assert len(world.requests(again)[0].messages) == 1


async def test_an_expired_artifact_is_deleted_and_a_live_link_keeps_its_session(world):
    root = await world.ask(call("publish", path="rates.py"), "Published.")
    await world.slack.click(await world.card(root), "Approve")
    card = await world.slack.wait_for(root, button="Revoke")
    await world.finished(root)
    [(artifact,)] = world.query("select id from artifacts where session_id = ?", world.session_id(root))
    age(world, root, 91)

    assert f"Removed session {world.session_id(root)}" not in await cleanup(world)
    age(world, root, -91)
    world.query("update artifacts set expires_at = 1, link_expires_at = 1 where id = ?", artifact)
    assert await cleanup(world) == [f"Removed expired artifact {artifact}: 'rates.py', 16 bytes"]
    await until(lambda: "Expired" in card.content, "the card to say so")
    assert list(world.service.data.rglob(artifact)) == []


async def test_when_the_disk_is_low_the_service_puts_away_checkouts_that_are_not_in_use(world):
    root = await edited(world)
    await world.service.stop()
    world.service.config["limits"] = {"min_free_disk": "1000 PB"}
    await world.start()

    await until(lambda: not world.checkout(root).exists())
    assert len(world.events(root, "checkout_put_away")) == 1


async def test_a_project_that_left_the_config_is_named_and_its_checkouts_still_go(tmp_path):
    async with open_world(tmp_path) as world:
        root = await edited(world)
        await world.service.stop()
        world.service.config["projects"] = {"other": world.service.config["projects"]["shop"]}
        age(world, root, 8)
        await world.start()
        await world.slack.say("!diff", thread=root)

        await world.slack.wait_for_ephemeral("UALICE", "shop is no longer configured")
        await until(lambda: not world.checkout(root).exists())
