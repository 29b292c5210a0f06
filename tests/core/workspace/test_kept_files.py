"""What outlives a checkout beside its snapshot, and the patches that are made of it."""

import shutil

import pytest

from core.cluster.handover_store import HandoverStore
from core.cluster.kept_files import KeptFiles
from core.git import patches
from core.git.agent_git import local_tips
from core.git.measuring import Measurer
from core.git.trees import BLOCK
from core.workspace.extras import KeptArea, names_of
from storage.cluster import deposits
from storage.files.folder import FolderBlobs
from tests.core.workspace.bench import sh
from tests.support import git

LOOK = "git status --short --ignored; git for-each-ref refs/heads refs/tags refs/stash; git stash list"


@pytest.fixture
def kept(database, tmp_path):
    return KeptFiles(HandoverStore(database, FolderBlobs(tmp_path / "blobs"), tmp_path, 10**9), 10**7)


async def measure(workspace):
    return await workspace.measure(Measurer(workspace.store, "main", {}), workspace.worktree.last)


async def save(kept, workspace):
    folders = workspace.store.folders
    found = await kept.find(folders, await measure(workspace), list(KeptArea))
    new, old = await kept.upload("one", folders, found)
    await kept.bucket.database.write(lambda tx: deposits.swap(tx, new, old))
    return new


async def rebuilt(bench, kept, change, command):
    for name in ("checkout", "home", "tmp"):
        shutil.rmtree(bench.folder() / name)
    async with bench.workspaces.open("one", "shop", change.base, change) as workspace:
        await workspace.ready()
        await kept.bring_back("one", workspace.worktree)
        assert (await measure(workspace)).tree == change.tree
        return await sh(workspace, command)


async def test_packed_refs_a_conflict_and_odd_files_come_back_as_they_were(bench, kept):
    work = """set -e
        git checkout -qb other; echo other > README.md; git commit -qam Other; git tag -am Tag v1
        git checkout -q main; echo stashed >> README.md; git stash -q
        echo mine > README.md; git commit -qam Mine; git gc -q; git merge other || true
        mkdir -p build/empty; printf '#!/bin/sh\\necho ran' > build/run; chmod +x build/run
        ln -s /etc/passwd build/link; touch "$(printf 'build/\\377\\nodd')" /tmp/script; mkfifo build/pipe
        git init -q build/nested
    """
    look = f"{LOOK}; git ls-files -u; build/run; readlink build/link; ls -bR build /tmp | grep -v pipe"
    look += "; git -C build/nested rev-parse --show-toplevel"
    async with bench.open() as workspace:
        await sh(workspace, work)
        before = await sh(workspace, look)
        assert await save(kept, workspace)
        assert await save(kept, workspace) == []

    assert "UU README.md" in before
    assert await rebuilt(bench, kept, workspace.worktree.last, look) == before


async def test_an_older_git_folder_brings_its_stash_and_leaves_head_where_the_snapshot_has_it(bench, kept):
    async with bench.open() as workspace:
        await sh(workspace, "echo stashed >> README.md; git stash -q; echo old > new.log")
        await sh(workspace, "git update-ref refs/remotes/origin/gone HEAD")
        await save(kept, workspace)
        await sh(workspace, "echo new > new.log; git add -f new.log; git commit -qm Later")
        change = await measure(workspace)

    look = "git status --short; git log -1 --format=%s; cat new.log; git stash pop -q; tail -1 README.md"
    look += "; find .git -name gone"
    assert await rebuilt(bench, kept, change, look) == "Later\nnew\nstashed\n"


async def test_only_what_can_be_made_again_is_dropped_unnamed(bench, kept):
    bench.configure(setup="mkdir -p build; echo made > build/made; echo made > build/edited")
    work = """mkdir -p build/env build/target build/node_modules ~/.cache
        touch build/env/pyvenv.cfg build/target/CACHEDIR.TAG build/node_modules/a.js build/a.o build/.coverage
        echo more >> build/edited; touch build/results.csv ~/notes ~/.cache/a
        head -c 1000000 /dev/zero > large.log
    """
    async with bench.open() as workspace:
        await sh(workspace, work)
        change, folders = await measure(workspace), workspace.store.folders
    found = await KeptFiles(kept.bucket, 500_000).find(folders, change, list(KeptArea))

    assert {"/".join(each.parts) for each in found[KeptArea.CHECKOUT].kept} == {
        "build/edited",
        "build/results.csv",
    }
    assert names_of(KeptArea.CHECKOUT, found[KeptArea.CHECKOUT].dropped) == ["large.log"]
    assert [name for name in names_of(KeptArea.HOME, found[KeptArea.HOME].kept) if name[2] != "."] == [
        "~/notes"
    ]
    assert not any(".cache" in each.parts for each in found[KeptArea.HOME].kept)
    tight = (await KeptFiles(kept.bucket, 2 * BLOCK).find(folders, change, list(KeptArea)))[KeptArea.GIT]
    assert (tight.kept, names_of(KeptArea.GIT, tight.dropped)) == ([], [".git"])


async def test_a_merge_becomes_one_patch_and_what_the_origin_has_becomes_none(bench, tmp_path):
    git(bench.repo, "checkout", "-qb", "release")
    bench.commit({"released.txt": "x\n"})
    git(bench.repo, "checkout", "-q", "main")
    await bench.workspaces.fetch("shop", "release")
    work = """set -e; git branch release origin/release; git checkout -qb side; echo a > a; git add a
        git commit -qm A; git checkout -q main; echo b > b; git add b; git commit -qm B; git merge -q side
    """
    async with bench.open() as workspace:
        folder = workspace.store.folders.store
        assert await patches.series_of_change(folder, await measure(workspace)) is None
        await sh(workspace, work)
        change = await measure(workspace)
        assert await patches.series_of_tips(folder, local_tips(workspace.folder), [change.head]) == []

    series = await patches.series_of_change(folder, change)
    assert await patches.patch_of(folder, series, 100) is None
    (tmp_path / "change.patch").write_bytes(await patches.patch_of(folder, series, 10**6))
    git(bench.repo, "am", tmp_path / "change.patch")
    assert git(bench.repo, "rev-parse", "HEAD^{tree}") == change.tree
