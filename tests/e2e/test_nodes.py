"""Two nodes on one PostgreSQL and one bucket. Each test leaves both of them up."""

import asyncio
import json
import os
import signal
from contextlib import contextmanager

import pytest
import pytest_asyncio

from core.workspace.saved_snapshots import LONGEST_CHAIN
from tests.e2e.world import COUNT, holding, open_world, sleeper
from tests.minio import KEYS, running_minio
from tests.postgres import PASSWORD
from tests.standins.model import Hold, call, calls
from tests.support import commit_files, git, until

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def minio(tmp_path_factory):
    async with running_minio(tmp_path_factory.mktemp("minio") / "data") as minio:
        yield minio


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def world(tmp_path_factory, minio):
    async with open_world(
        tmp_path_factory.mktemp("nodes"),
        postgres=True,
        started=False,
        variables=KEYS,
        artifacts=minio.settings,
        database={"lease": "4s"},
        projects={"shop": {}, "careful": {"mode": "ask"}},
    ) as world:
        world.add_node()
        await asyncio.gather(*(node.start() for node in world.nodes))
        yield world


def other_than(world, node):
    return next(each for each in world.nodes if each is not node)


def is_up(world, node):
    return world.query("select 1 from nodes where is_up and id = ?", node.node_id)


@contextmanager
def frozen(node):
    node.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        node.process.send_signal(signal.SIGCONT)


async def ask(world, *steps, **how):
    return await world.ask(*steps, options="project=shop", **how)


async def ask_away_from_slack(world, first, *rest):
    """Two runs at once go to a node each. Returns the one on the node that doesn't handle Slack."""
    holds = [Hold(first), Hold(first)]
    roots = [await ask(world, hold, *rest) for hold in holds]
    for hold in holds:
        await hold.reached()
    for hold in holds:
        hold.release()
    return next(root for root in roots if world.node_of(root) is not world.leaseholder("slack"))


async def test_runs_spread_and_each_stays_with_its_checkout(world):
    holds = [Hold("Counted.") for _ in range(2)]
    roots = [await ask(world, COUNT, hold) for hold in holds]
    for hold in holds:
        await hold.reached()
    homes = [world.node_of(root) for root in roots]
    for hold, root in zip(holds, roots, strict=True):
        hold.release()
        await world.finished(root)
    for root in roots:
        await world.finished(await world.reply(root, COUNT, "Again."))
    await world.settle()

    assert set(homes) == set(world.nodes)
    assert [world.node_of(root) for root in roots] == homes
    assert [(world.executions(root), world.count(root, "Again.")) for root in roots] == [(2, 1), (2, 1)]


async def test_attachments_stop_and_diff_cross_nodes(world):
    sleep = sleeper()
    root = await ask_away_from_slack(world, COUNT, "Counted.")
    await world.finished(root)
    file = world.slack.file("order.txt", b"two kettles")
    reading = call("bash", command="cat ../inputs/*order.txt")
    reply = await world.reply(root, reading, call("bash", command=sleep), "Never.", files=[file])
    await until(sleep.is_running)
    await world.slack.say("!stop", thread=root)
    await until(lambda: not sleep.is_running(), "the command to end")
    await world.slack.say("!diff", thread=root)

    await world.slack.wait_for(root, "+++ b/executions.txt")
    assert "two kettles" in world.results(reply)[-1]
    assert world.node_of(root) is not world.leaseholder("slack")


async def test_a_card_is_approved_once_on_postgresql(world):
    root = await world.ask(COUNT, "Approved and done.", options="project=careful")
    await world.slack.click(await world.card(root), "Approve")

    await world.finished(root)
    assert world.executions(root) == 1


async def test_a_frozen_node_is_fenced_out_and_its_stale_checkout_is_never_used(world):
    sleep = sleeper()
    slow = calls(COUNT, call("bash", command=f"echo stale >> executions.txt; {sleep}"))
    root = await ask(world, slow, COUNT, "Finished elsewhere.")
    await until(sleep.is_running)
    first = world.node_of(root)
    second = other_than(world, first)
    with frozen(first):
        await world.slack.wait_for(root, "Finished elsewhere.")
        assert sleep.is_running()
    await until(lambda: not sleep.is_running(), "the woken node to end its command")
    await until(lambda: is_up(world, first))
    assert (world.node_of(root), world.executions(root)) == (second, 2)

    with frozen(second):
        await until(lambda: not is_up(world, second))
        await world.slack.drop_sockets()
        await world.slack.wait_for_socket()
        back = await world.reply(root, call("bash", command="cat executions.txt"), "Back again.")
        await world.finished(back)
    await until(lambda: is_up(world, second))
    await world.settle()
    assert world.node_of(root) is first
    assert "1\n1" in world.results(back)[-1]
    assert "stale" not in world.results(back)[-1]
    assert (world.count(root, "Finished elsewhere."), world.count(root, "Back again.")) == (1, 1)


async def test_a_killed_nodes_run_goes_on_with_its_files_though_its_base_has_left_the_remote(world):
    kept = git(world.repository, "rev-parse", "HEAD")
    commit_files(world.repository, {"doomed.txt": "rewritten away\n"})
    sleep, file = sleeper(), world.slack.file("brief.txt", b"the brief")
    root = await ask(
        world,
        call("bash", command="echo 1 >> executions.txt; echo chart > $OUTPUT_DIR/chart.txt"),
        call("bash", command=sleep),
        call("bash", command="cat doomed.txt $OUTPUT_DIR/chart.txt ../inputs/*; git status --short"),
        "Recovered.",
        files=[file],
    )
    await until(sleep.is_running)
    git(world.repository, "reset", "--hard", kept)
    git(world.repository, "reflog", "expire", "--expire=now", "--all")
    git(world.repository, "gc", "--prune=now")
    dead = world.node_of(root)
    await dead.kill()

    await world.finished(root)
    await world.settle()
    _, interrupted, seen = world.results(root)
    assert "its outcome is unknown" in interrupted
    assert "rewritten away\nchart\nthe brief?? executions.txt" in seen
    assert (world.executions(root), world.count(root, "Recovered.")) == (1, 1)
    assert world.count(root, "moved to another server") == 1
    await world.slack.say("!undo", thread=root)
    await until(lambda: world.events(root, "undone"))
    assert world.executions(root) == 0

    await dead.start()
    folder = dead.data / "sessions" / world.session_id(root)
    for path in (folder, folder / "inputs"):
        os.utime(path, (1, 1))
    code, said, _ = await dead.run("cleanup")
    assert (code, "another node has it" in said, folder.exists()) == (0, True, False)


async def test_a_long_chain_of_saves_and_a_merge_survive_a_move(world):
    writes = [call("write", path=f"made/{n}.txt", content=f"{n}\n") for n in range(LONGEST_CHAIN + 1)]
    root = await ask(world, calls(*writes), "Written.")
    await until(lambda: world.count(root, "Written."), timeout=120)
    commit_files(world.repository, {"newer.txt": "from upstream\n"})
    await world.finished(await world.reply(root, call("catch_up"), "Caught up."))
    session, target = world.session_id(root), other_than(world, world.node_of(root))
    world.query("update placements set node_id = ? where session_id = ?", target.node_id, session)

    looking = call("bash", command="cat newer.txt; ls made | wc -l; git status --short")
    await world.finished(reply := await world.reply(root, looking, "Moved."))
    assert f"from upstream\n{len(writes)}\n?? made/" in world.results(reply)[-1]
    assert len(world.query("select 1 from deposits where owner = ? and expires_at is null", session)) < 5


async def test_a_subagent_that_moved_starts_from_its_parents_files_and_is_adopted(world):
    thinking, attempts = Hold("Never."), []

    def first_step(_):
        attempts.append(1)
        return thinking if len(attempts) == 1 else call("bash", command="cp executions.txt copy.txt")

    task = world.script(first_step, "Copied.")
    root = await ask(world, COUNT, call("delegate", role="implement", task=task), "Adopted.")
    await thinking.reached()
    [(child,)] = world.query("select id from sessions where parent_id = ?", world.session_id(root))
    target = other_than(world, world.node_of(root))
    world.query("update placements set node_id = ? where session_id = ?", target.node_id, child)
    world.query("update sessions set epoch = epoch + 1 where id = ?", child)

    await world.finished(root)
    thinking.release()
    assert (world.checkout(root) / "copy.txt").read_text() == "1\n"
    assert (target.data / "sessions" / child).is_dir()


async def test_a_fork_gets_the_files_of_a_session_on_another_node(world):
    holds = [Hold("Counted."), Hold("Counted.")]
    roots = [await ask(world, COUNT, hold) for hold in holds]
    for hold in holds:
        await hold.reached()
    # A new session goes to the idle node, so the source must be on the busy one.
    source, other = roots
    holds[0].release()
    await world.finished(source)
    busy = Hold("Busy.")
    waiting = await ask(world, busy)
    await busy.reached()
    holds[1].release()
    await world.finished(other)
    await world.slack.say("!fork", thread=source)

    forks = "select session_id from events where kind = 'forked'"
    saved = f"select session_id, node_id from placements where tree is not null and session_id in ({forks})"
    [(fork, node_id)] = await until(lambda: world.query(saved))
    busy.release()
    await world.finished(waiting)
    target = other_than(world, world.node_of(source))
    assert node_id == target.node_id
    assert (target.data / "sessions" / fork / "checkout/executions.txt").read_text() == "1\n"


async def test_a_post_cut_off_by_its_senders_death_appears_once(world):
    held = world.slack.hold("chat.postMessage", when=holding("Exactly once."))
    root = await ask(world, "Exactly once.")
    await held.reached()
    sender = world.leaseholder("slack")
    await sender.kill()
    held.release()

    await world.settle()
    assert (world.count(root, "Exactly once."), world.leaseholder("slack")) == (1, other_than(world, sender))
    await sender.start()


async def test_a_draining_node_finishes_its_call_while_the_other_takes_the_rest(world):
    waiting = call("bash", command="touch waits; until [ -e go ]; do sleep 0.1; done; echo went > went.txt")
    root = await ask(world, waiting, call("bash", command="cat went.txt"), "Moved on.")
    await until(lambda: world.requests(root) and (world.checkout(root) / "waits").exists())
    home, checkout = world.node_of(root), world.checkout(root)
    home.process.send_signal(signal.SIGTERM)
    await until(lambda: world.query("select 1 from nodes where is_draining"))
    meanwhile = [await ask(world, "Meanwhile.") for _ in range(2)]
    for each in meanwhile:
        await world.finished(each)
    (checkout / "go").touch()

    await world.finished(root)
    assert await home.process.wait() == 0
    assert {world.node_of(each) for each in (root, *meanwhile)} == {other_than(world, home)}
    assert [each["outcome"] for each in world.events(root, "call_finished")] == ["ok", "ok"]
    assert "went" in world.results(root)[1]
    await home.start()


async def test_a_database_restart_interrupts_nothing(world):
    waiting = call("bash", command="touch waits; until [ -e go ]; do sleep 0.1; done; echo went")
    root = await ask(world, waiting, "Outlasted.")
    await until(lambda: world.requests(root) and (world.checkout(root) / "waits").exists())
    home, checkout = world.node_of(root), world.checkout(root)
    await world.postgres.stop()
    assert not await home.is_ready()
    (checkout / "go").touch()
    await world.postgres.start()

    await world.finished(root)
    assert ("went" in world.results(root)[0], world.node_of(root)) == (True, home)


async def test_a_schedule_fires_once(world):
    request = world.script("Fired.")
    await world.slack.slash("use shop")
    await world.slack.slash(f'cron add "0 9 * * *" {request}')
    await until(lambda: world.query("select 1 from schedules"))
    world.query("update schedules set due_at = (select max(seen_at) from nodes)")

    await until(lambda: world.query("select 1 from firings where outcome = 'done'"))
    assert world.query("select count(*) from firings") == [(1,)]


async def test_the_operators_commands_work_and_an_old_session_leaves_nothing(world, minio):
    root = await ask(world, COUNT, "Old.")
    await world.finished(root)
    await world.settle()
    home, session = world.node_of(root), world.session_id(root)
    saved = {
        f"threadsmith/{key}" for (key,) in world.query("select id from deposits where owner = ?", session)
    }
    assert saved and saved <= minio.keys()

    code, trail, _ = await other_than(world, home).run("audit", "--session", session)
    assert (code, {json.loads(line)["session"] for line in trail.splitlines()}) == (0, {session})
    assert (await home.run("policy", "bash", "ls", "--session", session))[1].startswith("allow")
    assert "PostgreSQL answers; nodes up: 2" in (await home.run("doctor"))[1]
    world.query("update sessions set active_at = 1 where id = ?", session)
    assert f"Removed session {session}" in (await home.run("cleanup"))[1]
    assert (saved & minio.keys(), (home.data / "sessions" / session).exists()) == (set(), False)


async def test_a_node_that_is_told_to_stop_leaves_at_once_and_no_log_has_the_password(world):
    for node in world.nodes:
        assert (await node.stop(), is_up(world, node), PASSWORD in node.log) == (0, [], False)
