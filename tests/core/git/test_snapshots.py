import asyncio
import shutil

import pytest

from core.errors import WorkspaceError
from core.git.trees import FileChange
from tests.core.workspace.bench import SECRET, changed, put, sh
from tests.support import git, until


async def test_ten_checkouts_at_once_each_hold_only_their_own_change(bench):
    async def work(number):
        async with bench.open(f"thread{number}") as workspace:
            await sh(workspace, f"echo 'FREE_FROM = {number}' > shop/rates.py")
            tree = await workspace.snapshot()
        diff = await bench.workspaces.diff(f"thread{number}", "shop", bench.head, tree, 1000)
        return diff.splitlines()[4:]

    expected = [["@@ -1 +1 @@", "-FREE_FROM = 100", f"+FREE_FROM = {number}"] for number in range(10)]
    assert await asyncio.gather(*map(work, range(10))) == expected


async def test_changes_name_every_kind_of_file_in_valid_text(either):
    async with either.open() as workspace:
        await sh(workspace, r"rm README.md; echo x >> shop/rates.py; printf '\0' > $'a\xff\t\n'; touch x.log")
        assert await workspace.changes(either.head, await workspace.snapshot()) == [
            FileChange(path="README.md", status="deleted", added=0, removed=1),
            FileChange(path="a\\xff\t\n", status="added", added=None, removed=None),
            FileChange(path="shop/rates.py", status="modified", added=1, removed=0),
        ]


async def test_an_edit_that_keeps_size_and_time_is_seen(bench):
    async with bench.open() as workspace:
        assert await changed(workspace, bench.head) == {}
        await sh(
            workspace, "cp -p README.md /tmp/old; echo '# Shoe' > README.md; touch -r /tmp/old README.md"
        )
        assert await changed(workspace, bench.head) == {"README.md": "modified"}


async def test_an_edit_in_the_same_second_as_the_index_is_seen_later(either):
    # Git compares whole seconds, of ctime too, and that can't be set: so go on until they all fall in one.
    edit = """
        until
            echo '# Shop' > README.md; touch -d @1000000000 README.md; before=$(stat -c %Z README.md)
            git add README.md
            echo '# Shoe' > README.md; touch -d @1000000000 README.md .git/index
            [ "$(stat -c %Z README.md)" = "$before" ]
        do :; done
    """
    async with either.open() as workspace:
        await sh(workspace, edit)
        assert await changed(workspace, either.head) == {"README.md": "modified"}
        assert await sh(workspace, "git status --short") == " M README.md\n"


async def test_ignored_files_count_only_if_the_base_tracks_them(bench):
    put(bench.repo, {"kept.log": "old"})
    git(bench.repo, "add", "--force", "kept.log")
    head = bench.commit({})
    async with bench.open() as workspace:
        await sh(workspace, "echo new > kept.log; touch junk")
        await workspace.snapshot()
        await sh(workspace, "echo junk >> .gitignore")
        assert await changed(workspace, head) == {".gitignore": "modified", "kept.log": "modified"}


async def test_a_vanished_checkout_is_rebuilt_from_its_snapshot(either):
    async with either.open() as workspace:
        assert await workspace.ready()
        await sh(
            workspace, "echo 80 > shop/rates.py; rm README.md; echo hi > run; chmod +x run; ln -s run link"
        )
        tree, base = await workspace.snapshot(), await either.workspaces.fetch("shop")
    either.commit({"later.txt": "pushed meanwhile"})
    shutil.rmtree(either.checkout)
    shutil.rmtree(either.data / "mirrors")
    async with either.open(snapshot=tree, base=base) as workspace:
        assert (await workspace.ready(), workspace.snapshot_lost) == (True, False)
        assert await workspace.snapshot() == tree
        status = await sh(workspace, "git status --short")
        assert status == " D README.md\n M shop/rates.py\n?? link\n?? run\n"
    async with either.open(snapshot=tree, base=base) as workspace:
        assert not await workspace.ready()


async def test_a_lost_snapshot_is_reported_and_the_base_is_used(bench):
    async with bench.open() as workspace:
        await sh(workspace, "echo new > new.txt")
        tree = await workspace.snapshot()
    shutil.rmtree(bench.folder())
    async with bench.open(snapshot=tree) as workspace:
        assert (await workspace.ready(), workspace.snapshot_lost) == (True, True)
        await sh(workspace, "touch other.txt")
        assert await changed(workspace, tree) == {"other.txt": "added"}


async def test_leaving_early_leaves_no_half_checkout(bench):
    head = bench.commit({f"many/{number}": "x" for number in range(300)})
    async with bench.open():
        await until(lambda: any(bench.folder().glob("run-*/*/.git")) or bench.checkout.exists())
    async with bench.open() as workspace:
        assert await changed(workspace, head) == {}


async def test_files_in_nested_repositories_are_kept(either):
    async with either.open() as workspace:
        await sh(
            workspace,
            """set -e
            git init -q 'new "é"'; touch 'new "é"/a' 'new "é"/skipped.log'
            rm README.md; git init -q README.md; touch README.md/d
            git init -q lib; cd lib; touch b; git add b; git commit -qm B
            git init -q deep; touch deep/c""",
        )
        added = dict.fromkeys(['new "é"/a', "lib/b", "lib/deep/c", "README.md/d"], "added")
        assert await changed(workspace, either.head) == added | {"README.md": "deleted"}


@pytest.mark.parametrize(
    "damage",
    [
        "rm -rf .git",
        "echo junk | tee .git/HEAD .git/index .git/config",
        "rm -rf .git; echo 'gitdir: /nowhere' > .git",
        "mkdir locked; touch locked/a unreadable; chmod 0 locked unreadable",
        "chmod 0 shop README.md",
        "rm README.md; mkfifo README.md; git init -q shop",
        "mkfifo pipe; mkdir .GIT; touch .GIT/x",
    ],
)
async def test_a_snapshot_survives_damage(bench, damage):
    async with bench.open() as workspace:
        await sh(workspace, f"{damage}; touch zebra")
        changes = await changed(workspace, bench.head)
        assert (changes["zebra"], changes.get("shop/rates.py")) == ("added", None)
        await sh(workspace, "chmod -R u+rwX .")


async def test_what_git_cannot_add_is_named_and_the_rest_is_kept(bench):
    bench.head = bench.commit({".gitattributes": "*.wide working-tree-encoding=UTF-16\n"})
    spoil = """mkdir locked .GIT; touch locked/a .GIT/b secret a m z
        chmod 0 locked secret; echo x | tee {b,y}.wide"""
    async with bench.open() as workspace:
        await sh(workspace, spoil)
        names = {each.name for each in (await workspace.worktree.look()).left_out}
        assert names == {"locked/", ".GIT/b", "secret", "b.wide", "y.wide"}
        assert list(await changed(workspace, bench.head)) == ["a", "m", "z"]
        await sh(workspace, "chmod -R u+rwX .")


@pytest.mark.parametrize(
    "setting",
    [
        "echo junk > ~/ignored; git config --global core.excludesFile '~/ignored'; touch junk",
        "git config core.fileMode false; chmod +x README.md",
        "git update-index --assume-unchanged README.md; echo x > README.md",
        "git sparse-checkout set nothing",
        "git update-index --split-index; git pack-refs --all",
    ],
)
async def test_what_the_agents_git_calls_clean_is_no_change(bench, setting):
    async with bench.open() as workspace:
        assert await sh(workspace, f"{setting}; git status --short") == ""
        assert (await changed(workspace, bench.head), (await workspace.worktree.look()).left_out) == ({}, ())


async def test_what_a_kill_left_behind_is_cleared(bench):
    async with bench.open() as workspace:
        tree = await workspace.snapshot()
    left = ["checkout/.git/index.lock", f"snapshots.git/refs/snapshots/{tree}.lock", "run-dead/tmp/file"]
    put(bench.folder(), dict.fromkeys(left, "junk"))
    async with bench.open() as workspace:
        assert await workspace.snapshot() == tree
        await sh(workspace, "git add --all")
        assert not (bench.folder() / "run-dead").exists()


async def test_a_diff_needs_no_checkout_and_is_redacted_before_it_is_cut(bench):
    async with bench.open() as workspace:
        await sh(workspace, f"yes {SECRET} | head -n 20000 > keys")
        tree = await workspace.snapshot()
    shutil.rmtree(bench.checkout)
    diff = await bench.workspaces.diff("one", "shop", bench.head, tree, 1000)
    assert len(diff) <= 1000
    assert "+[redacted]\n" in diff and "+s" not in diff
    assert diff.endswith("\n[The diff is cut here.]\n")


async def test_ids_are_never_taken_for_options_or_paths(bench):
    with pytest.raises(WorkspaceError, match="not the id"):
        await bench.workspaces.diff("one", "shop", "--output=x", bench.head, 1000)
    with pytest.raises(WorkspaceError, match="not a session id"):
        bench.workspaces.inputs_dir("../other")
