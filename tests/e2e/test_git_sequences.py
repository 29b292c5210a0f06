"""Random git commands and edits. What the agent sees is what is listed, checked and pushed."""

import os
import random
import re

import pytest
import pytest_asyncio

from tests.e2e.world import open_world
from tests.standins.model import call
from tests.support import commit_files, git

pytestmark = pytest.mark.asyncio(loop_scope="module")

SEEDS = int(os.environ.get("THREADSMITH_GIT_SEQUENCES", 6))
PATHS = ["a.txt", "b.txt", "dir/c.txt", "new é.txt", "build/out.txt"]
BRANCHES = ["main", "release", "topic"]
EDITS = [
    "mkdir -p dir build; echo {n} >> '{path}'",
    "mkdir -p dir build; echo {n} > '{path}'",
    "rm -f '{path}'",
    "chmod +x '{path}'",
    "ln -sfn nowhere link",
    "git mv '{path}' moved-{n}.txt",
    "git add -f '{path}'",
    "git rm --cached '{path}' && echo '/{path}' >> .gitignore",
    "echo '/{path}' >> .git/info/exclude",
    "git checkout -- '{path}'",
]
COMMANDS = [
    *["git add -A; git commit -m 'Commit {n}'"] * 4,
    "git commit -am 'Commit {n}'",
    "git commit -a --amend -m 'Commit {n}'",
    "git reset --soft HEAD~1",
    "git reset --hard",
    "git stash -u",
    "git stash pop",
    "git checkout -b local-{n} origin/{branch}",
    "git checkout {branch}",
    "git checkout --detach origin/{branch}",
    "git merge --no-edit origin/{branch}",
    "git merge --no-edit origin/{branch} || git merge --abort",
    "git rebase origin/{branch} || git rebase --abort",
    "git cherry-pick origin/{branch} || git cherry-pick --abort",
    "git revert --no-edit HEAD || git revert --abort",
]
# The tree that `git add -A` would give, and the commits that the origin lacks.
# The copy keeps the index's time, by which git spots an edit made in the same second.
VIEW = """
    cp -p .git/index /tmp/index; export GIT_INDEX_FILE=/tmp/index
    [ -z "$(git ls-files -u; ls .git | grep MERGE_HEAD)" ] || echo unfinished
    git add -A 2>/dev/null; echo "tree $(git write-tree)"; unset GIT_INDEX_FILE
    git log --format='own %s' HEAD --not --remotes
    [ -z "$(git status --porcelain)" ] && echo clean; git grep -q '^<<<<<<<' && echo markers; true
"""
CHECK = {"name": "tree", "run": "git add -A; echo checked $(git write-tree); false"}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def world(tmp_path_factory):
    projects = {"shop": {"mode": "auto", "branch": "main", "checks": [CHECK], "rework_rounds": 0}}
    async with open_world(tmp_path_factory.mktemp("sequences"), projects=projects, started=False) as world:
        origin = world.repository
        commit_files(origin, {".gitignore": "build/\n", "a.txt": "a\n", "b.txt": "b\n", "dir/c.txt": "c\n"})
        for branch in ("release", "topic", "main"):
            git(origin, "checkout", "-B", branch, "main")
            commit_files(
                origin, {f"only-{branch}": "1\n", **({"a.txt": "topic\n"} if branch == "topic" else {})}
            )
        await world.start()
        yield world


def sequence(chance, numbers):
    for number in numbers:
        template = chance.choice(chance.choice([EDITS, COMMANDS]))
        yield template.format(n=number, path=chance.choice(PATHS), branch=chance.choice(BRANCHES))


@pytest.mark.parametrize("seed", range(SEEDS))
async def test_the_view_the_list_the_checks_and_the_branch_agree(world, seed):
    chance, origin, root = random.Random(seed), world.repository, None
    for turn in range(2):
        commands = list(sequence(chance, range(turn * 8, turn * 8 + 8)))
        print(*commands, sep="\n", end="\n\n")
        steps = [call("bash", command="\n".join(commands[at : at + 4])) for at in (0, 4)]
        steps += [call("bash", command=VIEW), call("pull_request", title="On top", body="."), f"Turn {turn}."]
        pushes = len(world.events(root, "pushed")) if root else 0
        asked = await (world.reply(root, *steps) if root else world.ask(*steps))
        await world.slack.wait_for(root := root or asked, f"Turn {turn}.", timeout=60)
        view, outcome = world.results(asked)[-2:]
        tree, own = re.search(r"tree (\w+)", view)[1], re.findall(r"^own (.*)", view, re.MULTILINE)
        ended, change = (
            world.events(root, "run_ended")[-1],
            world.events(root, "snapshot_taken")[-1]["change"],
        )
        paths = {each[name] for each in ended["changes"] for name in ("path", "renamed_from")} - {""}

        assert change["tree"] == tree
        # Only the origin's commits make these, unless the agent copies or takes back one of them.
        if not (turn or re.search("cherry-pick|revert|reset|amend|rebase", str(commands))):
            assert not any(path.startswith("only-") for path in paths)
        if paths:
            assert ended["checks"]["tree"] == tree and f"checked {tree}" in str(ended["checks"])
        if len(pushed := world.events(root, "pushed")) > pushes:
            branch, base = pushed[-1]["destination"]["branch"], change["base"]["branch"]
            assert "unfinished" not in view and "markers" not in view
            assert git(origin, "rev-parse", f"{branch}^{{tree}}") == tree
            lost = set(own) - set(git(origin, "log", "--format=%s", branch).split("\n"))
            # An amend that only rewords a pushed commit has nothing to add.
            assert not lost or (len(lost) == 1 and "never force-push" in outcome)
            assert git(origin, "merge-base", base, branch) == change["base"]["commit"]
            if not turn and change["since"] == change["base"]["commit"] and "merge" not in str(commands):
                names = git(origin, "diff", "-z", "--name-only", "--no-renames", f"{base}...{branch}")
                assert paths == set(filter(None, names.split("\0")))
        elif "nothing to push" in outcome:
            assert not paths or turn
            assert any(
                git(origin, "rev-parse", f"{c}^{{tree}}") == tree
                for c in git(origin, "rev-list", "--all").split()
            )
        else:
            assert ("unfinished" in view and "unfinished" in outcome) or "markers are left" in outcome
