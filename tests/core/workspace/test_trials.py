import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from core.errors import WorkspaceError
from tests.core.workspace.bench import sh
from tests.support import until


async def test_a_trial_has_the_snapshot_and_nothing_else_of_the_agent(either):
    base = await either.workspaces.fetch("shop")
    async with either.open() as workspace:
        await sh(workspace, "echo new > new.txt; echo x > a.log; touch ~/mine $TMPDIR/mine")
        tree = await workspace.snapshot()
        await sh(workspace, "echo later > new.txt")
        async with (
            either.workspaces.open_trial("one", "shop", base, tree) as after,
            either.workspaces.open_trial("one", "shop", base, base.commit) as before,
        ):
            look = "cat *.txt 2>/dev/null; ls a.log ~/mine $TMPDIR/mine 2>/dev/null; touch left"
            assert await asyncio.gather(sh(after, look), sh(before, look)) == ["new\n", ""]
        assert await sh(workspace, "ls left 2>/dev/null; cat new.txt") == "later\n"
        await until(lambda: len(list(either.folder().glob("run-*"))) == 1)


async def test_a_trial_of_a_lost_snapshot_is_refused(bench):
    base = await bench.workspaces.fetch("shop")
    with pytest.raises(WorkspaceError, match="read the snapshot"):
        async with bench.workspaces.open_trial("one", "shop", base, "1" * 40):
            pass


async def test_the_configured_branch_is_read_without_a_checkout(bench):
    mirror = bench.workspaces.mirror("shop")
    assert await mirror.configured_head() == bench.head
    asked = [("README.md", 7), ("README.md", 6), ("shop", 999), ("no blob 1", 999), ("../x", 999)]
    assert [await mirror.read(bench.head, *each) for each in asked] == [b"# Shop\n", None, None, None, None]


def test_a_run_and_its_trials_can_make_the_same_store_at_once(bench):
    with ThreadPoolExecutor(4) as pool:
        for number in range(50):
            store = bench.workspaces.store(f"thread-{number}", "shop")

            def make(_, store=store):
                store.create(like=bench.head)
                return (store.folders.store / "HEAD").read_text()

            assert set(pool.map(make, range(4))) == {"ref: refs/heads/main\n"}
