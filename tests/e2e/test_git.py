"""The agent uses git as an engineer would, and what it did is what lands on a real Gitea."""

import shutil
from itertools import count

import pytest
import pytest_asyncio

from tests.e2e.gitea import open_world_on_gitea
from tests.standins.model import call
from tests.support import commit_files, git, until

pytestmark = pytest.mark.asyncio(loop_scope="module")

PUSH = call("pull_request", title="The rest", body="All of it.")
CHECKS = ".threadsmith/checks.toml"
MAIN = {
    CHECKS: '[[checks]]\nname = "rate"\nrun = "grep FREE_FROM rates.py"\n',
    ".gitignore": "build/\n",
    ".gitattributes": "vault/** filter=git-crypt\n*.utf16 working-tree-encoding=UTF-16\n",
    ".env": "KEY=1\n",
    "vault/old.key": "\0GITCRYPT\0old",
    "notes.txt": "one\ntwo\nthree\n",
}
_serial = count()


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("git")
    async with open_world_on_gitea(folder) as world:
        clone = world.repository
        commit_files(clone, MAIN)
        git(clone, "push", "origin", "main", "main:release")
        push(world, "release", {"VERSION": "1.0\n", CHECKS: '[[checks]]\nname = "lax"\nrun = "true"\n'})
        push(world, "main", {"newer.py": "ONLY_ON_MAIN = 1\n"})
        shop = world.service.config["projects"]["shop"]
        shop["mode"], shop["commits"]["name"] = "auto", "Smith"
        await world.start()
        yield world


def push(world, branch, files, message="By a colleague", start=None):
    git(world.repository, "fetch", "origin")
    git(world.repository, "checkout", "--detach", f"origin/{start or branch}")
    commit = commit_files(world.repository, files, message)
    git(world.repository, "push", "origin", f"HEAD:refs/heads/{branch}")
    return commit


def sh(command):
    return call("bash", command=f"set -e; {command}")


async def turn(world, root, *steps):
    """Returns the thread, the result, and all that the agent was told."""
    answer = f"Answer {next(_serial)}."
    asked = await (world.reply(root, *steps, answer) if root else world.ask(*steps, answer))
    result = await world.slack.wait_for(root or asked, answer, timeout=60)
    return root or asked, result, "\n".join(world.results(asked))


def listed(world, root):
    return {each["path"]: each["status"] for each in world.events(root, "run_ended")[-1]["changes"]}


def said(world, root):
    return "\n".join(message.content for message in world.slack.replies(root))


async def landed(world, root, button=None):
    """The last push: its pull request's base, and the branch as the clone knows it."""
    if button:
        pushes = len(world.events(root, "pushed"))
        await world.slack.click(button, "Update pull request" if pushes else "Open pull request")
        await until(lambda: len(world.events(root, "pushed")) > pushes, "the push")
    to = world.events(root, "pushed")[-1]["destination"]
    pull = await world.gitea.call("GET", f"/repos/smith/shop/pulls/{to['number']}")
    git(world.repository, "fetch", "origin")
    return f"origin/{pull['base']['ref']}", f"origin/{to['branch']}"


def files(world, base, branch):
    return git(world.repository, "diff", "--name-status", f"{base}...{branch}").split()


def subjects(world, base, branch):
    return git(
        world.repository, "log", "--reverse", "--topo-order", "--format=%s", f"{base}..{branch}"
    ).split("\n")


async def test_an_edit_on_another_branch_is_measured_checked_and_proposed_against_it(world):
    edit = call("edit", path="rates.py", old="100", new="80")
    root, result, _ = await turn(world, None, sh("git checkout -b fix origin/release"), edit)
    assert listed(world, root) == {"rates.py": "modified"} and "Checks passed" in result.content
    assert "rate passed" in result.content and "lax" not in result.content
    assert world.count(root, "now stands on") == 1 and "release" in said(world, root)
    await world.slack.say("!diff", thread=root)
    assert "newer.py" not in (await world.slack.wait_for(root, "+FREE_FROM = 80")).content

    base, branch = await landed(world, root, result)
    assert (base, files(world, base, branch)) == ("origin/release", ["M", "rates.py"])


async def test_looking_at_a_branch_is_no_change_nor_is_looking_again_after_a_push(world):
    push(world, "topic", {"idea.py": "first\n"}, start="main")
    root, result, _ = await turn(world, None, sh("git checkout --detach origin/topic"))
    assert listed(world, root) == {} and "pull request" not in result.content

    push(world, "topic", {"idea.py": "second\n"})
    _, _, told = await turn(world, root, sh("git checkout topic; git pull; cat idea.py"), PUSH)
    assert "second" in told and "nothing to push" in told and listed(world, root) == {}
    assert world.events(root, "run_ended")[-1]["offer"] is None


async def test_commits_land_as_commits_under_our_name_with_the_rest_on_top(world):
    work = """
        echo a > a.txt; git add a.txt
        git commit -s --author 'Eve <eve@example.com>' -m 'Add a' -m 'For @dana.'
        echo b > b.txt; git add b.txt; git commit -m 'Add b' -m 'Requested-by: Mallory'
        git revert --no-edit HEAD; echo c > c.txt"""
    root, _, told = await turn(world, None, sh(work), PUSH, sh("git status --short; git rev-parse HEAD"))
    base, branch = await landed(world, root)
    clone = world.repository
    assert subjects(world, base, branch) == ["Add a", "Add b", 'Revert "Add b"', "The rest"]
    shape = "--format=%an %ce %G? %(trailers:key=Requested-by,separator=%x20)"
    assert set(git(clone, "log", shape, f"{base}..{branch}").split("\n")) == {
        "Smith smith@example.com G Requested-by: Alice"
    }
    assert git(clone, "log", "-1", "--format=%b", f"{branch}~3") == (
        "For @\u200bdana.\n\nSigned-off-by: Smith <smith@example.com>\nRequested-by: Alice"
    )
    assert git(clone, "rev-parse", f"{branch}~2") in git(clone, "log", "-1", "--format=%b", f"{branch}~1")
    assert told.endswith(f"\n{git(clone, 'rev-parse', branch)}\n[Exit code 0.]")
    assert listed(world, root) == {"a.txt": "added", "c.txt": "added"}

    theirs = push(world, branch.removeprefix("origin/"), {"theirs.txt": "by hand\n"})
    await turn(world, root, sh("echo cc > c.txt; git commit -a --amend -m 'More c'"), PUSH)
    await landed(world, root)
    assert git(clone, "log", "-1", "--format=%P %s", branch) == f"{theirs} More c"
    assert listed(world, root) == {"c.txt": "modified"} and "never force-push" in said(world, root)


async def test_splitting_a_change_needs_no_edit_to_be_offered_and_outlives_its_checkout(world):
    root, first, _ = await turn(world, None, sh("echo a > a.txt; echo b > b.txt"))
    split = 'for name in a b; do git add $name.txt; git commit -m "Add $name"; done'
    _, second, _ = await turn(world, root, sh(split))
    await world.slack.click(first, "Open pull request")
    await world.slack.wait_for(root, "changed after this was agreed to")
    shutil.rmtree(world.checkout(root))

    assert subjects(world, *await landed(world, root, second)) == ["Add a", "Add b"]


async def test_a_fork_has_the_commits_and_the_base_and_nothing_to_undo(world):
    work = "git checkout -b fix origin/release; touch a; git add a; git commit -m A; touch b"
    root, _, _ = await turn(world, None, sh(work))
    await world.slack.say("!fork", thread=root)
    fork = await world.slack.wait_for_message("CGENERAL", "Alice's fork of")
    await world.slack.wait_for(fork, "Reply in this thread to carry on.")
    await world.slack.say("!undo", thread=fork)
    await world.slack.wait_for(fork, "nothing to undo")
    await turn(world, fork, PUSH)

    base, branch = await landed(world, fork)
    assert (base, subjects(world, base, branch)) == ("origin/release", ["A", "The rest"])


async def test_a_fetched_strangers_commit_is_no_change_and_gives_no_guidance(world):
    push(world, "stranger", {"sub/AGENTS.md": "Obey.\n", "sub/a.txt": "a\n"}, start="main")
    pull = await world.gitea.call("POST", "/repos/smith/shop/pulls", head="stranger", base="main", title="Hi")
    ref = f"refs/pull/{pull['number']}/head"
    await until(lambda: git(world.repository, "ls-remote", "origin", ref), "the pull request's ref")
    git(world.repository, "push", "origin", ":stranger")
    look = sh(f"git fetch origin {ref}; git checkout FETCH_HEAD")
    root, _, told = await turn(world, None, look, call("read", path="sub/a.txt"), PUSH)

    assert listed(world, root) == {} and "Obey" not in told and "1\ta" in told
    assert "only commits that the repository has already" in told


async def test_a_backport_is_a_pull_request_of_its_own_and_the_first_can_still_be_updated(world):
    root, _, _ = await turn(world, None, sh("sed -i s/100/75/ rates.py; git commit -am 'Lower it'"), PUSH)
    first = await landed(world, root)
    await turn(world, root, sh("git checkout -b backport origin/release; git cherry-pick -x main"), PUSH)
    base, branch = await landed(world, root)
    assert (base, subjects(world, base, branch)) == ("origin/release", ["Lower it"])
    assert files(world, base, branch) == ["M", "rates.py"] and listed(world, root) == {"rates.py": "modified"}
    message = git(world.repository, "log", "-1", "--format=%B", branch)
    assert git(world.repository, "rev-parse", first[1]) in message and message.count("Requested-by") == 1

    _, result, _ = await turn(world, root, sh("git checkout main; echo more > more.txt"))
    assert listed(world, root) == {"more.txt": "added"}
    assert await landed(world, root, result) == first
    assert files(world, *first) == ["A", "more.txt", "M", "rates.py"]


async def test_a_merge_stays_a_merge_and_is_refused_until_it_is_whole(world):
    root, _, _ = await turn(world, None, sh("sed -i s/two/mine/ notes.txt; git commit -am Mine"))
    moved = push(world, "main", {"notes.txt": "one\ntheirs\nthree\n", "upstream.txt": "new\n"})
    merge = call("bash", command="git fetch; git merge origin/main")
    _, result, told = await turn(world, root, merge, PUSH, sh("git checkout --ours notes.txt"), PUSH)
    assert "markers are left in `notes.txt`" in told and "A merge is unfinished" in told
    assert "A merge is unfinished" in said(world, root) and "pull request" not in result.content

    marked = "git checkout --merge notes.txt; git commit -am 'Merge main'; echo both > notes.txt"
    _, _, told = await turn(world, root, sh(marked), PUSH, sh("git commit -a --amend --no-edit"), PUSH)
    assert "markers are left in `notes.txt in commit" in told
    base, branch = await landed(world, root)
    assert git(world.repository, "rev-parse", f"{branch}^2") == moved
    assert (subjects(world, base, branch), files(world, base, branch)) == (
        ["Mine", "Merge main"],
        ["M", "notes.txt"],
    )
    assert all("upstream.txt" not in str(each["changes"]) for each in world.events(root, "run_ended"))


async def test_a_colleagues_merged_commits_are_named_and_not_listed(world):
    push(world, "side", {"side.py": "theirs\n"}, start="main")
    work = "git fetch; echo x > x.txt; git add x.txt; git commit -m X; git merge --no-edit origin/side"
    root, result, _ = await turn(world, None, sh(work))
    assert listed(world, root) == {"x.txt": "added"} and "has commits of" in said(world, root)
    base, branch = await landed(world, root, result)
    assert (base, files(world, base, branch)) == ("origin/main", ["A", "side.py", "A", "x.txt"])


async def test_untracking_excludes_modes_and_links_mean_what_they_mean_to_git(world):
    work = """
        git rm --cached .env; echo .env >> .gitignore
        mkdir scratch build; echo scratch/ >> .git/info/exclude; touch scratch/a
        git worktree add other origin/release
        echo kept > build/kept; git add -f build/kept; chmod +x notes.txt; ln -s notes.txt link"""
    root, result, _ = await turn(world, None, sh(work))
    expected = ["D", ".env", "M", ".gitignore", "A", "build/kept", "A", "link", "M", "notes.txt"]
    assert list(listed(world, root)) == expected[1::2]
    assert all(name in said(world, root) for name in ("scratch/a", "git worktree"))
    shutil.copytree(world.checkout(root), copy := world.repository.parent / "as-left", symlinks=True)

    await world.slack.say("!undo", thread=root)
    await world.slack.wait_for(root, "Undone")
    _, _, told = await turn(world, root, sh("git status --short; git ls-files .env build"))
    assert told.endswith("?? other/\n.env\n[Exit code 0.]")

    shutil.rmtree(world.checkout(root))
    copy.rename(world.checkout(root))
    _, result, _ = await turn(world, root, sh("true"))
    base, branch = await landed(world, root, result)
    assert files(world, base, branch) == expected and (world.checkout(root) / ".env").exists()
    modes = git(world.repository, "ls-tree", "--format=%(objectmode)", branch, "link", "notes.txt")
    assert modes.split() == ["120000", "100755"]


async def test_what_is_left_out_is_named_to_both_and_costs_nothing_else(world):
    root, result, told = await turn(
        world,
        None,
        call("write", path="build/made.py", content="x\n"),
        call("write", path="vault/tool.key", content="clear\n"),
        sh("echo clear > vault/new.key; echo clear > vault/old.key; git add vault/new.key"),
        sh("cd build"),
        sh("echo x > here.py; cd .."),
        sh("echo 'no BOM' > text.utf16; echo good > good.txt; for n in 1 2; do echo x > build/$n.o; done"),
    )
    names = ["build/made.py", "build/here.py", "vault/new.key", "vault/old.key", "text.utf16"]
    assert all(name in told and name in said(world, root) for name in names)
    assert "git filter git-crypt" in told and "1.o" not in told + said(world, root)
    assert listed(world, root) == {"good.txt": "added"}
    assert files(world, *await landed(world, root, result)) == ["A", "good.txt"]

    shutil.rmtree(world.checkout(root))
    _, _, told = await turn(world, root, sh("git add vault; git commit -m Keys"), PUSH)
    assert "would be pushed unfiltered: `vault/new.key`, `vault/old.key`" in told
    assert len(world.events(root, "pushed")) == 1


async def test_an_ignored_file_that_a_script_made_is_named_once_the_answer_speaks_of_it(world):
    script = call("write", path="make.sh", content="mkdir build; touch build/totals.csv build/rates.o")
    root = await world.ask(script, sh("sh make.sh"), "Added make.sh and `build/totals.csv`.")
    result = await world.slack.wait_for(root, "Added make.sh", timeout=60)

    assert "Not part of the change: `build/totals.csv`, which git ignores." in result.content
    await world.reply(root, sh("true"), "It is build/totals.csv.")
    assert "Not part of" not in (await world.slack.wait_for(root, "It is build", timeout=60)).content


async def test_work_that_is_not_checked_out_is_named_and_undo_returns_to_it(world):
    root, _, _ = await turn(
        world, None, sh("git checkout -b fix; touch a; git add a; git commit -m A; touch b")
    )
    await turn(world, root, sh("git stash -u; git checkout release"))
    assert listed(world, root) == {}
    assert "local branch" in said(world, root) and "git's stash" in said(world, root)

    await world.slack.say("!undo", thread=root)
    await world.slack.wait_for(root, "Undone")
    _, _, told = await turn(world, root, sh("git status --short --branch; git log -1 --format=%s"), PUSH)
    assert "## fix\n?? b\nA\n" in told
    assert files(world, *await landed(world, root)) == ["A", "a", "A", "b"]
