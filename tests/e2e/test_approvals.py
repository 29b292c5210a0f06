"""An approval covers exactly what its card showed, and is settled once."""

import asyncio

import pytest
import pytest_asyncio

from tests.e2e.world import COUNT, open_world
from tests.standins.model import Hold, call, calls
from tests.support import until

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest_asyncio.fixture(scope="module", loop_scope="module", params=["socket", "http"])
async def world(request, tmp_path_factory):
    projects = {"shop": {"mode": "ask", "approvers": ["UALICE", "UBOB"]}}
    folder = tmp_path_factory.mktemp("approvals")
    async with open_world(folder, transport=request.param, projects=projects) as world:
        yield world


async def test_a_card_outlives_a_kill_and_its_call_runs_once(world):
    root = await world.ask(COUNT, "Counted.")
    card = await world.card(root)
    await world.crash()
    await world.slack.click(card, "Approve")

    await world.finished(root)
    assert (world.executions(root), world.count(root, "Counted."), len(world.requests(root))) == (1, 1, 2)


async def test_racing_clicks_have_one_outcome_and_the_losers_are_told(world):
    slack = world.slack
    root = await world.ask(COUNT, "Counted.")
    card = (await world.card(root)).copy()
    told = len(slack.private_messages)
    await asyncio.gather(*(slack.click(card, "Approve", user=user) for user in ("UALICE", "UALICE", "UBOB")))
    await world.finished(root)
    await slack.click(card, "Deny", user="UBOB")

    await world.settle()
    assert world.executions(root) == 1
    assert [each.content for each in slack.private_messages[told:]] == 3 * [
        "That has already been approved, so your click changed nothing."
    ]


@pytest.mark.parametrize("button", ["Approve", "Approve for this thread", "Deny", "Deny with a reason"])
async def test_a_click_without_the_right_is_refused_and_recorded(world, button):
    root = await world.ask(call("bash", command="touch ran"), "Ran.")
    card = await world.card(root)
    await world.slack.click(card, button, user="UCAROL")

    await world.settle()
    assert "aren't an approver" in world.slack.ephemerals("UCAROL")[-1].content
    assert [event["actor"]["id"] for event in world.events(root, "decision_refused")] == ["UCAROL"]
    assert "Approve" in card.buttons
    assert world.events(root, "call_started") == []


async def test_a_new_message_withdraws_the_card_and_its_old_buttons_touch_no_other(world):
    root = await world.ask(calls(call("bash", command="echo first"), call("read", path="notes.txt")))
    first = await world.card(root, "echo first")
    stale = first.copy()
    steer = await world.reply(root, COUNT, "Counted.")
    second = await world.card(root, "executions")
    await world.slack.click(stale, "Approve")

    await world.slack.wait_for_ephemeral("UALICE", "already been withdrawn")
    await world.settle()
    assert (first.buttons, "Approve" in second.buttons) == ([], True)
    assert "Withdrawn: Alice sent a new message." in first.content
    assert world.results(steer) == [
        "Not run: the request was withdrawn, because Alice sent a new message.",
        "Not run: an earlier call of the same step didn't go through.",
    ]
    assert world.events(root, "call_started") == []


@pytest.mark.parametrize(
    ("user", "text"), [("UALICE", "yes"), ("UALICE", "Looks good, go ahead!"), ("UBOB", ":+1:")]
)
async def test_a_bare_yes_only_gets_a_hint(world, user, text):
    root = await world.ask(COUNT, "Counted.")
    card = await world.card(root)
    await world.slack.say(text, thread=root, user=user)

    await world.settle()
    [hint] = [each for each in world.slack.ephemerals(user) if each.thread_ts == root.ts]
    assert "Press the Approve button" in hint.content
    assert ("Approve" in card.buttons, len(world.requests(root))) == (True, 1)


async def test_a_message_written_before_the_card_leaves_it_pending(world):
    thinking = Hold(COUNT)
    root = await world.ask(thinking)
    await thinking.reached()
    late = await world.reply(root, "Read it late.", deliver=False)
    thinking.release()
    card = await world.card(root)
    await world.slack.deliver(late)
    await world.settle()
    await world.slack.click(card, "Approve")

    await world.slack.wait_for(root, "Read it late.")
    assert world.executions(root) == 1


async def test_a_long_script_is_cut_on_the_card_and_attached_whole(world):
    script = "\n".join(f"echo 'line {number} <!channel> & more' >> lines.txt" for number in range(250))
    root = await world.ask(call("bash", command=script), "Ran it.")
    card = await world.card(root)

    earlier = world.slack.replies(root)[: world.slack.replies(root).index(card)]
    assert [file.data.decode() for message in earlier for file in message.files] == [script]
    assert "Cut after" in card.content
    assert "line 0 <!channel> & more" in card.content
    await world.slack.click(card, "Approve")
    await world.finished(root)
    await until(lambda: not card.buttons)
    assert all(version.pings <= {"UALICE", "UBOB"} for version in card.versions)
    assert len((world.checkout(root) / "lines.txt").read_text().splitlines()) == 250


async def test_a_long_script_can_be_read_whole_where_uploads_are_off(world):
    script = "\n".join(f"echo line {number} of a script that is rather long" for number in range(250))
    world.slack.fail("files.getUploadURLExternal", "file_uploads_disabled")
    root = await world.ask(call("bash", command=script))
    card = await world.card(root)

    earlier = world.slack.replies(root)[: world.slack.replies(root).index(card)]
    assert set(script.splitlines()) <= {line for message in earlier for line in message.content.splitlines()}


async def test_a_card_spells_out_characters_that_would_hide_part_of_a_command(world):
    root = await world.ask(call("bash", command="echo safe \u202e; rm x\rls"))

    assert "echo safe \\u202e; rm x\\rls" in (await world.card(root)).content


async def test_an_edit_shows_its_diff_and_is_void_once_the_file_changes(world):
    root = await world.ask(call("edit", path="rates.py", old="100", new="80"), "Tried.")
    card = await world.card(root, "-FREE_FROM = 100\n+FREE_FROM = 80")
    (world.checkout(root) / "rates.py").write_text("FREE_FROM = 100\nOTHER = 1\n")
    await world.slack.click(card, "Approve")

    await world.finished(root)
    assert world.results(root)[0].startswith("Not run: the files changed after this was agreed to.")
    assert (world.checkout(root) / "rates.py").read_text() == "FREE_FROM = 100\nOTHER = 1\n"


async def test_a_denial_skips_the_rest_of_the_step(world):
    root = await world.ask(calls(COUNT, call("write", path="b.txt", content="b")), "Understood.")
    card = await world.card(root)
    await world.slack.click(card, "Deny", user="UBOB")

    await world.finished(root)
    await world.settle()
    assert world.results(root) == [
        "Not run: Bob denied it.",
        "Not run: an earlier call of the same step didn't go through.",
    ]
    assert (card.buttons, "Denied by Bob." in card.content) == ([], True)


async def test_a_denial_can_carry_a_reason(world):
    root = await world.ask(COUNT, "Understood.")
    card = await world.card(root)
    await world.slack.click(card, "Deny with a reason", user="UBOB")
    await world.slack.submit_view(await world.slack.wait_for_modal("UBOB"), {"text": "Use <make> instead"})

    await world.finished(root)
    await world.slack.wait_for(root, "Denied by Bob: Use <make> instead")
    assert world.results(root) == ["Not run: Bob denied it. Their reason: Use <make> instead"]


async def test_stop_withdraws_a_pending_card(world):
    root = await world.ask(COUNT, "Never.")
    card = await world.card(root)
    stale = card.copy()
    await world.slack.say("!stop", thread=root, user="UCAROL")
    await world.slack.wait_for(root, "Stopped by Carol.")
    await world.slack.click(stale, "Approve")
    after = await world.reply(root, "Afterwards.")

    await world.finished(after)
    assert (card.buttons, "Withdrawn: Carol stopped the run." in card.content) == ([], True)
    assert world.results(after) == ["Not run: the run ended first."]
    assert world.events(root, "call_started") == []


async def test_calling_for_an_approver_leaves_the_card_pending(world):
    root = await world.ask(COUNT)
    card = await world.card(root)
    await world.slack.say("<!here> can one of you approve this?", thread=root, raw=True)

    await world.settle()
    assert ("Approve" in card.buttons, len(world.requests(root))) == (True, 1)


async def test_a_message_that_came_first_is_read_before_any_card_is_posted(world):
    thinking = Hold(COUNT)
    root = await world.ask(thinking)
    await thinking.reached()
    second_thoughts = await world.reply(root, "Left it alone.")
    await world.settle()
    thinking.release()

    await world.finished(second_thoughts)
    assert world.events(root, "wait_opened") == []


async def test_a_card_in_a_direct_message_says_when_its_approvers_cannot_see_it(world):
    for user, is_warned in (("UCAROL", True), ("UALICE", False)):
        card = await world.card(await world.ask(COUNT, user=user, channel=world.slack.dm(user)))
        assert ("Nobody else can see this" in card.content) is is_warned
