"""After `kill -9` the run finishes, with no effect and no message doubled."""

import pytest
import pytest_asyncio

from tests.e2e.world import COUNT, holding, open_world, sleeper
from tests.standins.model import Hold, call, calls
from tests.support import until

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def world(tmp_path_factory):
    async with open_world(tmp_path_factory.mktemp("crashes")) as world:
        yield world


async def test_a_kill_during_a_model_call_repeats_only_that_call(world):
    thinking = Hold("Finished.")
    root = await world.ask(COUNT, thinking)
    await thinking.reached()
    await world.crash()
    thinking.release()

    await world.finished(root)
    await world.settle()
    assert (world.executions(root), len(world.slack.replies(root))) == (1, 2)
    assert "executions.txt" in world.slack.replies(root)[-1].content


async def test_a_kill_during_a_command_ends_it_and_never_runs_it_again(world):
    sleep = sleeper()
    root = await world.ask(
        calls(call("bash", command=f"echo 1 >> executions.txt; {sleep}"), COUNT), "Recovered."
    )
    await until(sleep.is_running)
    await world.service.kill()
    await until(lambda: not sleep.is_running(), "the command to die with the service")
    await world.start()

    await world.finished(root)
    interrupted, skipped = world.results(root)
    assert "its outcome is unknown" in interrupted
    assert skipped.startswith("Not run")
    assert (world.executions(root), world.count(root, "Recovered.")) == (1, 1)


async def test_a_kill_between_a_post_and_its_reply_posts_once(world):
    held = world.slack.hold("chat.postMessage", when=holding("Exactly once."))
    root = await world.ask("Exactly once.")
    await held.reached()
    await world.crash()
    held.release()

    await world.settle()
    assert world.count(root, "Exactly once.") == 1


async def test_a_post_that_lands_only_after_the_restart_is_not_sent_again(world):
    held = world.slack.hold("chat.postMessage", when=holding("Slow in coming."), after_effect=False)
    root = await world.ask("Slow in coming.")
    await held.reached()
    await world.service.kill()
    calls_before = len(world.slack.calls)
    await world.start()
    await until(
        lambda: any(
            args.get("ts") == root.ts and "include_all_metadata" in args
            for _, args in world.slack.calls[calls_before:]
        ),
        "the service to look for its post",
    )
    held.release()

    await world.settle()
    assert world.count(root, "Slow in coming.") == 1


async def test_an_acknowledged_mention_survives_a_kill_before_it_was_handled(world):
    world.slack.add_user("UDAN", "Dan")
    held = world.slack.hold("users.info", when=holding("UDAN"))
    root = await world.ask("Not lost.", user="UDAN")
    await held.reached()
    assert world.slack.unacked == []
    await world.crash()
    held.release()

    await world.finished(root)
    assert world.count(root, "Not lost.") == 1


async def test_what_was_written_while_the_service_was_down_is_picked_up_once(world):
    root = await world.ask("Before.")
    await world.finished(root)
    await world.service.kill()
    missed = await world.reply(root, "Caught up.", deliver=False)
    new = await world.ask("Also caught up.", deliver=False)
    await world.start()

    await world.finished(new)
    await world.finished(missed)
    await world.slack.deliver(missed)
    await world.settle()
    assert (world.count(root, "Caught up."), len(world.requests(missed))) == (1, 1)


async def test_the_third_crash_in_a_row_sets_the_request_aside_but_restarts_do_not(world):
    thinking = Hold("Never.")
    root = await world.ask(thinking)
    await thinking.reached()
    assert await world.service.stop() == 0
    await world.start()
    for attempt in (2, 3, 4):
        await thinking.reached(times=attempt)
        await world.crash()

    await world.slack.wait_for(root, "I set this request aside")
    after = await world.reply(root, "Fine again.")
    await world.finished(after)
    assert root.request not in "".join(world.requests(after)[-1].user_texts)


async def test_a_run_whose_job_was_lost_is_found_by_the_sweep(world):
    thinking = Hold("Found.")
    root = await world.ask(thinking)
    await thinking.reached()
    await world.service.kill()
    thinking.release()
    await world.start()

    await world.slack.wait_for(root, "Found.")


async def test_a_worker_that_was_replaced_cannot_go_on(world):
    replaced = Hold(COUNT)
    replies = iter([replaced, "The successor answers."])
    root = await world.ask(lambda _: next(replies))
    await replaced.reached()
    world.query("update sessions set epoch = epoch + 1 where id = ?", world.session_id(root))
    replaced.release()

    await world.slack.wait_for(root, "The successor answers.")
    assert world.events(root, "call_started") == []
