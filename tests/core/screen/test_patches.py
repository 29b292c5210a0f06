"""A patch that retention hands over must apply, whatever the screen finds in the change."""

from types import SimpleNamespace

import pytest

from core.cleanup.unpushed import UnpushedWork
from core.git import patches
from core.git.measuring import Measurer
from tests.core.screen.test_screen import SCREEN, TOKEN
from tests.core.workspace.bench import sh
from tests.support import git

OLD = TOKEN[:-1] + "x"


@pytest.mark.parametrize(
    ("more", "files"),
    [
        ("", {"fixtures.py", "logo.bin", "new.py"}),
        ("gzip new.py; echo A=1 > prod.jks", {"fixtures.py", "logo.bin"}),
    ],
    ids=["masked", "left out"],
)
async def test_the_rest_of_the_change_comes_back(bench, tmp_path, more, files):
    bench.commit({"fixtures.py": f"SAMPLE = '{OLD}'\n"})
    work = f"echo A = 1 >> fixtures.py; printf '\\0' > logo.bin; echo {TOKEN} > new.py; {more}"
    async with bench.open() as workspace:
        await sh(workspace, work)
        change = await workspace.measure(Measurer(workspace.store, "main", {}), workspace.worktree.last)
    series = await patches.series_of_change(workspace.store.folders.store, change)

    patch, remark = await UnpushedWork._screened(
        SimpleNamespace(screen=SCREEN), workspace.store, change, series
    )

    (tmp_path / "change.patch").write_bytes(patch)
    git(bench.repo, "am", tmp_path / "change.patch")
    assert set(git(bench.repo, "diff", "--name-only", "HEAD~").split()) == files
    assert TOKEN.encode() not in patch and "new.py" in remark
