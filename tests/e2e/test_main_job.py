"""The way of a request, over both transports."""

from itertools import pairwise

import pytest
import pytest_asyncio

from tests.e2e.world import open_world
from tests.standins.model import Hold, call
from tests.support import git, until

pytestmark = pytest.mark.asyncio(loop_scope="module")

EDIT = call("edit", path="rates.py", old="100", new="80")


@pytest_asyncio.fixture(scope="module", loop_scope="module", params=["socket", "http"])
async def world(request, tmp_path_factory):
    projects = {"shop": {"mode": "edit"}}
    async with open_world(
        tmp_path_factory.mktemp("main"), transport=request.param, projects=projects
    ) as world:
        yield world


async def test_a_mention_leads_through_an_approval_to_an_answer_and_a_reply_goes_on(world):
    slack, thinking = world.slack, Hold(call("read", path="rates.py"))
    root = await world.ask(thinking, EDIT, call("bash", command="cat rates.py"), "Shipping is free from 80.")

    progress = await slack.wait_for(root, "Working on shop", button="Stop")
    await world.finished(root, "eyes")
    thinking.release()
    card = await world.card(root, "cat rates.py")
    await world.finished(root, "raised_hand")
    await slack.click(card, "Approve", user="UBOB")

    answer = await slack.wait_for(root, "Shipping is free from 80.")
    await world.finished(root)
    await world.settle()
    assert "rates.py +1 −1" in answer.content
    assert world.results(root)[-1] == "FREE_FROM = 80\n[Exit code 0.]"
    assert "Prices are in euros." in world.requests(root)[0].system
    assert slack.replies(root) == [progress, card, answer]
    assert (progress.buttons, card.buttons) == ([], [])
    assert "Approved by Bob" in card.content
    assert git(world.repository, "status", "--porcelain") == ""

    reply = await world.reply(root, call("search", pattern="FREE_FROM"), "It is still 80.")
    second = await slack.wait_for(root, "It is still 80.")
    assert "FREE_FROM = 80" in world.results(reply)[-1]
    assert "changed" not in second.content
    conversation = [request.messages for request in world.requests(root)]
    assert all(later[: len(earlier)] == earlier for earlier, later in pairwise(conversation))


@pytest.mark.parametrize("app_mention_first", [False, True])
async def test_a_mention_delivered_four_times_is_one_request(world, app_mention_first):
    root = await world.ask("Only once.", app_mention_first=app_mention_first)
    await world.slack.deliver(root)
    await world.finished(root)
    await world.slack.deliver(root)
    await world.settle()

    assert [request.user_texts for request in world.requests(root)] == [[f"Alice: {root.request}"]]
    assert world.count(root, "Only once.") == 1


async def test_another_bot_in_the_thread_starts_nothing(world):
    root = await world.ask("Hello.")
    await world.finished(root)
    before = len(world.model.requests)
    await world.slack.say_as_bot(f"<@{world.slack.bot_user}> thanks, do it again", thread=root)
    await world.slack.say_as_bot("I answer everything", thread=root)
    await world.settle()

    assert world.query("select count(*) from runs where session_id = ?", world.session_id(root)) == [(1,)]
    assert len(world.model.requests) == before


async def test_file_shares_and_broadcasts_are_handled_and_link_previews_are_not(world):
    slack = world.slack
    root = await world.ask("One.", options="https://example.com/page")
    await world.finished(root)
    await world.finished(await world.reply(root, "Two.", files=[slack.file("a.txt", b"a", "text/plain")]))
    await world.finished(await world.reply(root, "Three.", subtype="thread_broadcast"))
    await slack.unfurl(root)
    await world.settle()

    assert [world.count(root, text) for text in ("One.", "Two.", "Three.")] == [1, 1, 1]
    assert len(world.requests(root)) == 3


async def test_a_direct_message_needs_no_mention(world):
    root = await world.slack.say(world.script("In private."), channel=world.slack.dm("UALICE"))
    await world.slack.wait_for(root, "In private.")
    await world.reply(root, "Still here.")

    assert (await world.slack.wait_for(root, "Still here.")).pings == set()


async def test_the_slash_command_opens_a_thread(world):
    request = world.script("From a command.")
    await world.slack.slash(f"stop the retry loop & {request}")

    root = await world.slack.wait_for_message(text=request)
    await world.slack.wait_for(root, "From a command.")
    assert root.content == f"Alice asked: stop the retry loop & {request}"
    await world.reply(root, "And on.")
    await world.slack.wait_for(root, "And on.")


async def test_the_slash_command_says_when_the_bot_must_be_invited(world):
    world.slack.add_channel("CELSEWHERE", "elsewhere", bot_is_member=False)
    await world.slack.slash("fix the build", channel="CELSEWHERE")

    await world.slack.wait_for_ephemeral("UALICE", "/invite @smith")


@pytest.mark.parametrize("user", ["UGUEST", "UOUTSIDER"])
async def test_guests_and_outsiders_are_refused_privately(world, user):
    root = await world.ask("Never.", user=user)

    await world.slack.wait_for_ephemeral(user, f"your member ID, {user}")
    await world.settle()
    assert (world.requests(root), world.slack.replies(root), root.reactions) == ([], [], set())


async def test_a_message_sent_mid_run_reaches_the_next_step(world):
    thinking = Hold(call("read", path="rates.py"))
    root = await world.ask(thinking, "Unsteered.")
    await thinking.reached()
    steer = await world.reply(root, "Steered.")
    await until(lambda: steer.reactions, "the steering message to be taken")
    thinking.release()

    await world.finished(root)
    assert [message.role for message in world.requests(root)[1].messages] == [
        "user",
        "assistant",
        "tool",
        "user",
    ]
    assert (world.count(root, "Steered."), world.count(root, "Unsteered.")) == (1, 0)


async def test_a_message_that_arrives_as_the_run_ends_gets_its_own_answer(world):
    ending = Hold("First answer.")
    root = await world.ask(ending)
    await ending.reached()
    late = await world.reply(root, "Second answer.")
    await until(lambda: late.reactions, "the late message to be taken")
    ending.release()

    await world.slack.wait_for(root, "Second answer.")
    await world.finished(late)
    assert world.count(root, "First answer.") == 1


async def test_a_reply_that_overtakes_its_mention_is_kept(world):
    root = await world.ask("Before.", deliver=False)
    reply = await world.reply(root, "After.")
    await world.settle()
    await world.slack.deliver(root)

    await world.finished(reply)
    assert world.requests(reply)[-1].user_texts == [f"Alice: {root.request}", f"Alice: {reply.request}"]


async def test_an_edit_that_adds_the_mention_is_a_request(world):
    request = world.script("Heard the edit.")
    root = await world.slack.say("a thread between people")
    reply = await world.slack.say(request, thread=root)
    await world.settle()
    await world.slack.edit(reply, f"<@{world.slack.bot_user}> {request}")

    await world.slack.wait_for(root, "Heard the edit.")
