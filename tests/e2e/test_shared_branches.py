"""Other people push, rewrite and delete branches while a thread works. A push never takes their work back."""

import asyncio

import pytest
import pytest_asyncio

from tests.e2e.test_git import PUSH, listed, said, sh, turn
from tests.e2e.world import open_world
from tests.standins.github import GitHubStandin
from tests.standins.model import call
from tests.support import commit_files, git, until

pytestmark = pytest.mark.asyncio(loop_scope="module")

TESTS = {"name": "tests", "run": "for each in tests/*.sh; do [ ! -f $each ] || sh $each || exit 1; done"}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shared")
    async with (
        open_world(folder, started=False) as world,
        GitHubStandin(folder / "hub", world.repository) as hub,
    ):
        git(world.repository, "remote", "add", "origin", str(hub.bare))
        shop = {"repo": hub.git_url, "mode": "auto", "forge": {"token_env": "HUB_TOKEN"}}
        world.service.config["projects"]["shop"] = shop | {"checks": [TESTS], "rework_rounds": 0}
        world.service.variables["HUB_TOKEN"], world.hub = hub.token, hub
        await world.start()
        yield world


def push(world, branch, files, start=None):
    """As a colleague, by force if it starts elsewhere."""
    git(world.repository, "fetch", "--prune", "origin")
    git(world.repository, "checkout", "--detach", f"origin/{start or branch}")
    commit = commit_files(world.repository, files, "By Dana")
    git(world.repository, "push", "--force", "origin", f"HEAD:refs/heads/{branch}")
    return commit


def pull_of(world, root):
    return world.hub.pulls[world.events(root, "pushed")[-1]["destination"]["number"] - 1]


def proposed(world, root):
    """The base, the files and the commits' subjects of the last pull request."""
    base, head = (pull_of(world, root)[end] for end in ("base", "head"))
    files = git(world.hub.bare, "diff", "--name-only", f"{base}...{head}").split()
    return base, files, git(world.hub.bare, "log", "--reverse", "--format=%s", f"{base}..{head}").split("\n")


def commits(*names):
    return "; ".join(f"echo {name} > {name}; git add {name}; git commit -m {name}" for name in names)


@pytest.mark.parametrize("move", ["checkout -b typo", "reset --hard"])
async def test_other_work_in_a_pull_requests_thread_takes_nothing_from_it(world, move):
    theirs = push(world, branch := f"dana-{move[0]}", {"feature.py": move}, start="main")
    root = await world.ask("Looked.", options=f"pr={world.hub.propose(branch)['number']}")
    await world.slack.wait_for(root, "Looked.")
    _, _, told = await turn(world, root, sh(f"git {move} origin/main; {commits('typo')}"), PUSH)

    if move == "reset --hard":
        assert "lacks other people's commits" in told and world.hub.head(branch) == theirs
    else:
        assert (proposed(world, root), world.hub.head(branch)) == (("main", ["typo"], ["typo"]), theirs)


async def test_aborting_the_merge_of_peoples_commits_does_not_drop_them(world):
    root, _, _ = await turn(world, None, sh("echo a > a"), PUSH)
    theirs = push(world, branch := pull_of(world, root)["head"], {"a": "dana\n", "b": "dana\n"})
    _, _, told = await turn(
        world, root, sh("echo mine > a; git commit -am Mine"), PUSH, sh("git merge --abort"), PUSH
    )
    assert "conflict with" in told and "lacks other people's" in told and world.hub.head(branch) == theirs

    await turn(world, root, call("catch_up", source="pull_request"), sh("echo both > a"), PUSH)
    assert (
        proposed(world, root)[1] == ["a", "b"] and git(world.hub.bare, "rev-parse", f"{branch}^2") == theirs
    )


async def test_a_local_branch_that_is_out_of_date_takes_nothing_back_but_a_reset_does(world):
    root, _, _ = await turn(world, None, sh("echo a > a"), PUSH, sh("git checkout -b more; echo b > b"), PUSH)
    await turn(world, root, sh("git checkout main; echo c > c"), PUSH)
    assert proposed(world, root)[1] == ["a", "b", "c"]

    await turn(world, root, sh("git reset --hard HEAD~1"), PUSH)
    assert (proposed(world, root)[1], listed(world, root)) == (["a", "b"], {"c": "deleted"})


async def test_a_rebase_of_pushed_commits_is_joined_to_them(world):
    root, _, _ = await turn(world, None, sh(commits("one", "two")), PUSH)
    first, moved = world.events(root, "pushed")[0]["commit"], push(world, "main", {"rebased-on": "x"})
    await turn(world, root, sh("git pull --rebase"), PUSH)

    branch = pull_of(world, root)["head"]
    assert git(world.hub.bare, "rev-parse", f"{branch}^1", f"{branch}^2~2").split() == [first, moved]
    assert (proposed(world, root)[1], listed(world, root)) == (["one", "two"], {})


async def test_an_agent_that_has_followed_a_rewritten_branch_keeps_its_commits(world):
    root, _, _ = await turn(world, None, sh("echo a > a; echo key > leak"), PUSH)
    push(world, branch := pull_of(world, root)["head"], {"a": "dana\n"}, start="main")
    await turn(world, root, sh(f"git fetch; git reset --hard origin/{branch}; {commits('a', 'b')}"), PUSH)

    assert proposed(world, root) == ("main", ["a", "b"], ["By Dana", "a", "b"])


async def test_what_a_force_push_took_out_of_the_base_does_not_come_back(world):
    push(world, "purged", {"leak": "key\n"}, start="main")
    root, _, _ = await turn(world, None, sh(f"git fetch; git checkout purged; {commits('a')}"))
    push(world, "purged", {"clean": "x\n"}, start="main")
    await turn(world, root, PUSH)

    assert proposed(world, root) == ("purged", ["a"], ["a"])


async def test_commits_that_a_force_push_only_dropped_do_not_come_back(world):
    push(world, "rewound", {"leak": "key\n"}, start="main")
    root, _, _ = await turn(world, None, sh("git fetch; git checkout rewound; touch a"))
    git(world.hub.bare, "branch", "--force", "rewound", "rewound~1")
    await turn(world, root, PUSH, sh("touch unwanted"), PUSH)
    assert proposed(world, root)[1] == ["a", "unwanted"]

    git(world.hub.bare, "branch", "--force", branch := pull_of(world, root)["head"], f"{branch}~1")
    await turn(world, root, sh("touch b"), PUSH)
    assert proposed(world, root)[1] == ["a", "b"]


async def test_an_amend_brings_back_no_commit_that_people_purged(world):
    root, _, _ = await turn(world, None, sh("touch a leak"), PUSH)
    push(world, branch := pull_of(world, root)["head"], {"a": ""}, start="main")
    await turn(world, root, sh("touch b; git add b; git commit --amend -m More"), PUSH)

    assert git(world.hub.bare, "log", "--format=", "--name-only", f"main..{branch}").split() == ["b", "a"]


async def test_another_threads_commit_is_not_ours_to_replace(world):
    root, _, _ = await turn(world, None, sh("touch a"), PUSH)
    other = await world.ask(
        sh("git rm a; git commit --amend --allow-empty -m Less"),
        PUSH,
        "Tried.",
        options=f"pr={pull_of(world, root)['number']}",
    )
    await world.slack.wait_for(other, "Tried.")

    assert "The push failed. HEAD lacks other people's" in said(world, other) and proposed(world, root)[
        1
    ] == ["a"]


async def test_after_a_merge_into_a_base_that_is_gone_only_the_new_work_is_described_and_pushed(world):
    push(world, "stacked", {"below": "x\n"}, start="main")
    root, _, _ = await turn(world, None, sh(f"git fetch; git checkout stacked; {commits('feature')}"), PUSH)
    push(world, "main", {"below": "x\n", "feature": "feature\n"})
    pull_of(world, root).update(state="closed", merged=True)
    git(world.hub.bare, "branch", "-D", "stacked")
    _, result, _ = await turn(world, root, sh("git fetch --prune; touch typo"))
    await world.slack.click(result, "Update pull request")
    await until(lambda: len(world.events(root, "pushed")) == 2, "the push")

    shown = str(world.model.described[-1].user_texts)
    assert (
        proposed(world, root)[:2] == ("main", ["typo"]) and "typo (added" in shown and "feature" not in shown
    )


async def test_undo_means_the_last_work_also_after_a_push_or_a_new_branch_name(world):
    root, result, _ = await turn(world, None, sh(commits("a")))
    await turn(world, root, sh("git checkout -b named"), PUSH)
    await world.slack.click(result, "Undo")
    await world.slack.wait_for(root, "Undone")
    assert not (world.checkout(root) / "a").exists()


async def test_work_whose_base_was_merged_and_deleted_is_for_the_first_branch(world):
    merged = push(world, "stack", {"stacked": "x\n"}, start="main")
    root, result, _ = await turn(world, None, sh(f"git fetch; git checkout stack; {commits('a')}"))
    git(world.hub.bare, "update-ref", "refs/heads/main", merged)
    git(world.hub.bare, "branch", "-D", "stack")
    await world.slack.click(result, "Open pull request")
    await world.slack.wait_for(root, "changed after this was agreed to")
    assert "now stands on `main`" in said(world, root)

    await world.slack.say("!pr", thread=root)
    await until(lambda: world.events(root, "pushed"), "the push")
    assert proposed(world, root) == ("main", ["a"], ["a"])


@pytest.mark.parametrize(
    ("moves", "base"),
    [
        ("git checkout old; git pull; git checkout -b hotfix", "old"),
        ("git checkout --detach origin/old; git checkout -b hotfix", "old"),
        ("git checkout -b hotfix --no-track origin/old", "old"),
        ("git checkout old; git checkout main; git checkout -b ahead", "main"),
        ("git checkout -b integrate origin/main; git merge origin/ahead", "main"),
        ("git fetch origin ahead; git checkout FETCH_HEAD", "ahead"),
    ],
)
async def test_the_base_is_the_branch_that_the_agent_meant(world, moves, base):
    git(world.hub.bare, "branch", "--force", "old", "main")
    push(world, "main", {"later": moves})
    push(world, "ahead", {"ahead": "x"}, start="main")
    root, _, _ = await turn(world, None, sh(moves))

    assert (world.events(root, "snapshot_taken")[-1]["change"]["base"]["branch"], listed(world, root)) == (
        base,
        {},
    )


async def test_a_file_that_only_the_commits_hold_is_named_in_the_result(world):
    _, result, _ = await turn(world, None, sh(f"{commits('dump', 'a')}; git rm dump; git commit -m Tidy"))
    assert "still in the commits that a push would carry: `dump`" in result.content


async def test_a_sub_agents_work_on_another_branch_is_not_adopted(world):
    push(world, "other", {"VERSION": "1\n"}, start="main")
    looks, works = (
        world.script(sh(f"git fetch; git checkout other; {then}"), "Ok.") for then in ("ls", "touch a")
    )
    delegating = (call("delegate", role="implement", task=task) for task in (looks, works))
    root, _, told = await turn(world, None, *delegating)

    assert "It changed no files" in told and "made on the branch other" in told
    assert listed(world, root) == {} and "now stands on" not in said(world, root)


async def test_a_push_leaves_what_was_written_meanwhile_and_a_kill_doubles_nothing(world):
    root, _, _ = await turn(world, None, sh("echo a > a"), PUSH)
    pull = pull_of(world, root)
    push(world, pull["head"], {"theirs": "x\n"})
    pause = world.hub.pause("POST", "/git-receive-pack", goes_on=True)
    twice = sh("for n in 1 2; do echo $n > a; git commit -am $n; done")
    await world.reply(root, twice, call("pull_request", title="More", body="Another."), "After the kill.")
    await asyncio.wait_for(pause.reached.wait(), 60)
    (meanwhile := world.checkout(root) / "meanwhile").touch()
    update = world.hub.pause("PATCH", f"/pulls/{pull['number']}", after_effect=True)
    pause.released.set()
    await asyncio.wait_for(update.reached.wait(), 60)
    assert meanwhile.exists()
    push(world, pull["head"], {"later": "x\n"})
    await world.crash()
    await world.slack.wait_for(root, "After the kill.", timeout=60)

    assert proposed(world, root)[2] == ["The rest", "By Dana", "1", "2", "By Dana"]
    assert not {"theirs", "later"} & listed(world, root).keys()


async def test_looking_at_a_newer_base_and_returning_costs_no_verdict(world):
    root, _, _ = await turn(world, None, sh(commits("a")))
    push(world, "main", {"tests/test_newer.sh": "true\n"})
    look = sh("git fetch; git checkout --detach origin/main")
    _, result, _ = await turn(world, root, look, call("check"), sh("git checkout main; touch b"))
    assert "Checks passed" in result.content


async def test_going_back_on_the_base_is_no_way_around_its_tests(world):
    push(world, "main", {"tests/test_limit.sh": "grep -q 100 rates.py\n"})
    root, first, _ = await turn(world, None, sh("sed -i s/100/80/ rates.py"))
    _, second, _ = await turn(world, root, sh("git stash; git reset --hard HEAD~1; git stash pop"))
    assert "Checks failed" in first.content and "before main changed tests/test_limit.sh" in second.content

    await turn(
        world,
        root,
        call("catch_up"),
        PUSH,
        sh("git reset --hard origin/main~1; sed -i s/100/80/ rates.py"),
        PUSH,
    )
    assert pull_of(world, root)["draft"] and proposed(world, root)[1] == ["rates.py"]
    assert "Checks passed" not in said(world, root)
