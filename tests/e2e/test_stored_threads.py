"""Threads as format 0001 stored them: events with only a tree, and a HEAD that no push has moved."""

import json
import shutil

import pytest
import pytest_asyncio

from tests.e2e.test_git import sh, turn
from tests.e2e.world import open_world
from tests.standins.model import call
from tests.support import commit_files, git, until

pytestmark = pytest.mark.asyncio(loop_scope="module")

PUSH = call("pull_request", title="Work", body="All of it.")
NEWER_FIELDS = {
    "snapshot_taken": ("change", "before_run"),
    "pushed": ("change",),
    "merged": ("change",),
    "run_ended": ("offer",),
}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def world(tmp_path_factory):
    async with open_world(tmp_path_factory.mktemp("stored"), projects={"shop": {"mode": "auto"}}) as world:
        commit_files(world.repository, {".gitignore": "*.tmp\n"})
        yield world


async def store_as_0001(world, root, head):
    await world.settle()
    session = world.session_id(root)
    for seq, kind, data in world.query("select seq, kind, data from events where session_id = ?", session):
        kept = {
            key: value for key, value in json.loads(data).items() if key not in NEWER_FIELDS.get(kind, ())
        }
        world.query(
            "update events set data = ? where session_id = ? and seq = ?", json.dumps(kept), session, seq
        )
    git(world.checkout(root), "reset", "--mixed", head)


async def press(world, root, result):
    pushes = len(world.events(root, "pushed"))
    await world.slack.click(result, "Update pull request" if pushes else "Open pull request")
    await until(lambda: len(world.events(root, "pushed")) > pushes, "the push")
    return world.events(root, "pushed")[-1]["destination"]["branch"]


@pytest.mark.parametrize("is_put_away", [False, True])
async def test_it_shows_its_diff_and_can_be_undone_and_pushed(world, is_put_away):
    origin, slack = world.repository, world.slack
    root, _, _ = await turn(world, None, sh("echo one > a.txt"), PUSH)
    _, result, _ = await turn(world, root, sh("echo two > b.txt"))
    await turn(world, root, sh("echo three > c.txt"))
    await store_as_0001(world, root, "origin/main")
    if is_put_away:
        shutil.rmtree(world.checkout(root))

    await slack.say("!diff", thread=root)
    assert "+one" in (await slack.wait_for(root, "+three")).content
    await slack.say("!undo", thread=root)
    await slack.wait_for(root, "Undone")
    branch = await press(world, root, result)

    assert git(origin, "rev-parse", f"{branch}^") == world.events(root, "pushed")[0]["commit"]
    assert git(origin, "diff", "--name-only", "main", branch).split() == ["a.txt", "b.txt"]


async def test_a_merge_that_was_not_pushed_yet_keeps_both_parents_and_its_ignored_files(world):
    origin = world.repository
    root, _, _ = await turn(world, None, sh("touch kept.tmp; git add -f kept.tmp"), PUSH)
    moved = commit_files(origin, {"upstream.txt": "new\n"})
    await turn(world, root, call("catch_up"))
    await store_as_0001(world, root, moved)
    # That format recorded the new start, and kept the merged tree in a ref.
    session, (merged,) = world.session_id(root), world.events(root, "merged")
    prepared = json.dumps(world.events(root, "session_prepared")[0] | {"commit": moved})
    world.query(
        "update events set data = ? where session_id = ? and kind = 'session_prepared'", prepared, session
    )
    store = world.checkout(root).with_name("snapshots.git")
    git(store, "update-ref", f"refs/snapshots/merged-with-{moved}", merged["tree"])

    await world.slack.say("!pr", thread=root)
    await until(lambda: len(world.events(root, "pushed")) == 2, "the push")
    first, second = (each["commit"] for each in world.events(root, "pushed"))
    assert git(origin, "log", "-1", "--format=%P", second) == f"{first} {moved}"
    assert git(origin, "diff", "--name-only", "main", second) == "kept.tmp"
