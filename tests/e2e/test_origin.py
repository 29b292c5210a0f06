"""The agent's own git fetch, from a private repository on a real Gitea."""

import pytest
import pytest_asyncio

from tests.e2e.gitea import open_gitea
from tests.e2e.world import open_world
from tests.standins.model import call
from tests.support import commit_files, git, until

pytestmark = pytest.mark.asyncio(loop_scope="module")

REPO = "/repos/smith/shop"


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def world(tmp_path_factory):
    async with open_gitea() as gitea, open_world(tmp_path_factory.mktemp("origin"), started=False) as world:
        await gitea.call("POST", "/user/repos", name="shop", default_branch="main", private=True)
        git(world.repository, "remote", "add", "origin", gitea.git_url("smith/shop", "smith"))
        git(world.repository, "push", "origin", "main", "main:topic")
        world.service.config["projects"]["shop"] = {
            "repo": f"{gitea.url}/smith/shop.git",
            "forge": {"kind": "gitea", "token_env": "FORGE_TOKEN"},
        }
        world.service.variables["FORGE_TOKEN"] = gitea.tokens["smith"]
        world.gitea = gitea
        await world.start()
        yield world


async def outputs(world, root, *commands, options=""):
    steps = (*(call("bash", command=command) for command in commands), "Looked.")
    message = await (world.reply(root, *steps) if root else world.ask(*steps, options=options))
    await world.finished(message)
    return root or message, [str(each) for each in world.results(message)[-len(commands) :]]


async def test_a_branch_is_checked_out_and_a_colleagues_push_is_fetched(world):
    root, (first, topic) = await outputs(
        world, None, "git status -sb; git branch -r; git remote get-url origin", "git checkout topic"
    )
    assert "## main...origin/main" in first and "origin/HEAD -> origin/main" in first and "git://" in first
    assert "set up to track" in topic

    theirs = commit_files(world.repository, {"theirs.txt": "by hand\n"})
    git(world.repository, "tag", "v1")
    git(world.repository, "push", "origin", "HEAD:topic", "v1")
    _, (fetched, pulled, pushed, seen) = await outputs(
        world,
        root,
        "git fetch; git rev-parse origin/topic v1",
        "git pull -q; cat theirs.txt",
        "git push",
        "env; git config --list; git remote show origin",
    )
    assert fetched.count(theirs) == 2 and "by hand" in pulled
    assert "Use the pull_request tool" in pushed
    assert "HEAD branch: main" in seen
    assert not any(each in seen for each in (world.gitea.url, world.gitea.tokens["smith"], "[redacted]"))


async def test_the_head_of_a_pull_request_from_a_fork_is_fetched(world):
    gitea, clone = world.gitea, world.repository
    async with gitea.http.put(
        f"{gitea.url}/api/v1{REPO}/collaborators/dana",
        json={"permission": "read"},
        headers={"Authorization": f"token {gitea.tokens['smith']}"},
    ) as reply:
        reply.raise_for_status()
    await gitea.call("POST", f"{REPO}/forks", "dana", name="shop")
    head = commit_files(clone, {"idea.txt": "from a fork\n"})
    git(clone, "push", gitea.git_url("dana/shop", "dana"), "HEAD:refs/heads/idea")
    pull = await gitea.call("POST", f"{REPO}/pulls", "dana", title="An idea", head="dana:idea", base="main")
    ref = f"pull/{pull['number']}/head"
    await until(lambda: git(clone, "ls-remote", "origin", ref), "the pull request's ref")

    _, (shown,) = await outputs(world, None, f"git fetch origin {ref}:pr && git show pr:idea.txt")
    assert "from a fork" in shown
    assert git(world.service.data / "mirrors/shop.git", "show", f"{head}:idea.txt") == "from a fork"


async def test_plan_mode_is_told_how_to_see_a_branchs_newest_commit(world):
    _, (refused,) = await outputs(world, None, "git fetch", options="mode=plan")
    assert "git ls-remote origin BRANCH" in refused
