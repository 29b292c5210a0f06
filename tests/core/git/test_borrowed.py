"""What a checkout's own commits borrow from a branch that neither it nor the origin names any longer."""

import pytest

from tests.core.git.test_pruning import add_session, bench, drop_leak, sweep
from tests.core.workspace.bench import put, sh

__all__ = ["bench"]


@pytest.mark.parametrize(
    ("work", "later"),
    [
        ("git switch -c side && git merge --no-ff -m Merge origin/leak && git switch -", "git log -p side"),
        ("git checkout origin/leak -- leak.txt && git stash", "git stash pop"),
    ],
    ids=["parent", "file"],
)
async def test_pruning_leaves_a_side_branch_and_a_stash_whole(bench, work, later):
    await add_session(bench, "one")
    async with bench.open("one") as workspace:
        await sh(workspace, f"{work} && git branch -dr origin/leak")
        put(bench.checkout, {f".git/objects/00/{'0' * 38}": "not an object"})
        drop_leak(bench)
        await sweep(bench)

        assert "leak.txt" in await sh(workspace, later)
