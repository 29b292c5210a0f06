"""What pruning a mirror keeps, what it costs, and what may happen meanwhile."""

import asyncio
import hashlib

import pytest

from core.cleanup import mirrors
from core.cleanup.mirrors import MirrorPruner
from core.cleanup.report import NotRemoved
from core.git.borrowed import named_by_checkout
from core.git.commits import Graph
from core.git.mirror_guard import MirrorTurn
from core.git.pruning import Pruning
from core.git.spare_checkout import FEWEST_FILES
from core.sandbox.folder import Folder
from core.sessions.handover import Handover
from core.workspace.session_lock import SessionLock
from storage.database import Database
from storage.work import runs, sessions, tables
from tests.core.workspace.bench import put, sh
from tests.support import git, until

DROPPED = ["history that the origin of shop has dropped"]


@pytest.fixture
async def bench(bench):
    """Its mirror has a branch `leak`."""
    bench.data.mkdir(parents=True, exist_ok=True)
    bench.database, bench.lock = Database(f"sqlite:///{bench.root}/smith.db"), SessionLock(bench.data)
    await bench.database.migrate()
    git(bench.repo, "switch", "--create", "leak")
    bench.leak = bench.commit({"leak.txt": "purge me\n"})
    bench.blob = git(bench.repo, "rev-parse", "HEAD:leak.txt")
    git(bench.repo, "switch", "main")
    await bench.workspaces.fetch("shop")
    bench.mirror = bench.workspaces.mirror("shop")
    yield bench
    await bench.workspaces.close()
    await bench.database.close()


async def sweep(bench, dry_run=False):
    pruner = MirrorPruner(bench.database, Handover(None, None, bench.workspaces, bench.lock, None), ["shop"])
    return [each async for each in pruner.sweep(dry_run=dry_run)]


async def held(bench, *ids):
    return await Graph(bench.mirror.path).present(ids)


async def add_session(bench, name, *, running=False):
    def add(tx):
        times = {"created_at": tx.now, "active_at": tx.now}
        tx.execute(tables.sessions.insert().values(id=name, project="shop", owner="U1", title="", **times))
        if running:
            runs.create(tx, sessions.get(tx, name), [], heard_seq=0)

    await bench.database.write(add)


def drop_leak(bench):
    git(bench.repo, "branch", "-D", "leak")


def files(bench):
    return set(bench.mirror.path.glob("objects/*/*"))


async def test_an_ordinary_push_or_a_merged_branch_costs_no_packing(bench):
    git(bench.repo, "merge", "leak")
    drop_leak(bench)
    bench.commit({"more.txt": "more"})
    await bench.workspaces.fetch("shop")
    before = files(bench)

    assert (await sweep(bench), files(bench)) == ([], before)


async def test_a_dropped_tag_pull_request_and_lfs_file_go_and_a_live_lfs_file_stays(bench):
    def stored(content):
        oid = hashlib.sha256(content.encode()).hexdigest()
        put(bench.mirror.lfs, {(name := f"objects/{oid[:2]}/{oid[2:4]}/{oid}"): content})
        return name, f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize {len(content)}\n"

    (live, pointer), (dead, dead_pointer) = stored("live"), stored("dead")
    bench.commit({"live.bin": pointer})
    pull = bench.commit({"dead.bin": dead_pointer})
    git(bench.repo, "update-ref", "refs/pull/1/head", pull)
    git(bench.repo, "reset", "--hard", "HEAD~")
    git(bench.repo, "tag", "-am", "A secret", "v1")
    tag = git(bench.repo, "rev-parse", "v1")
    await bench.workspaces.fetch("shop")
    await bench.mirror.fetch_ref("refs/pull/1/head")
    git(bench.repo, "tag", "-d", "v1")

    assert (await sweep(bench, dry_run=True), await held(bench, pull, tag)) == (DROPPED, {pull, tag})
    assert (await sweep(bench), await held(bench, pull, tag, bench.leak)) == (DROPPED, {bench.leak})
    assert [(bench.mirror.lfs / name).exists() for name in (live, dead)] == [True, False]
    git(bench.mirror.path, "fsck", "--full")


async def test_a_checkout_keeps_its_refs_and_a_snapshot_only_the_file_that_it_borrows(bench):
    await add_session(bench, "one")
    async with bench.open("one") as workspace:
        await sh(workspace, "echo purge me > copy.txt")
        tree = await workspace.snapshot()
    drop_leak(bench)
    checkout = bench.folder("one") / "checkout"
    assert await sweep(bench) == []
    assert bench.leak not in named_by_checkout(Folder(checkout), only_own=True)

    bench.lock.discard(checkout)
    assert (await sweep(bench), await held(bench, bench.leak, bench.blob)) == (DROPPED, {bench.blob})
    assert await bench.workspaces.store("one", "shop").is_complete(tree)
    assert await sweep(bench) == []

    bench.lock.discard(bench.folder("one"))
    assert (await sweep(bench), await held(bench, bench.blob)) == (DROPPED, set())


async def test_a_stash_keeps_the_file_that_it_took_from_a_dropped_branch(bench):
    await add_session(bench, "one")
    async with bench.open("one") as workspace:
        await sh(workspace, "git checkout origin/leak -- leak.txt; git stash -q; git branch -rd origin/leak")
        await sh(workspace, "git gc -q")
        await workspace.snapshot()
    drop_leak(bench)

    assert (await sweep(bench), await held(bench, bench.leak, bench.blob)) == (DROPPED, {bench.blob})


async def test_what_is_fetched_or_borrowed_during_the_packing_stays_whole(bench, monkeypatch):
    pack_aside, trees = Pruning.pack_aside, []

    async def meanwhile(pruning, needed):
        await pack_aside(pruning, needed)
        bench.head = bench.commit({"more.txt": "more"})
        await bench.workspaces.fetch("shop")
        await add_session(bench, "late")
        async with bench.open("late") as workspace:
            await sh(workspace, "echo purge me > copy.txt")
            trees.append(await workspace.snapshot())

    monkeypatch.setattr(Pruning, "pack_aside", meanwhile)
    drop_leak(bench)

    assert await sweep(bench) == DROPPED
    assert await bench.workspaces.store("late", "shop").is_complete(*trees)
    git(bench.mirror.path, "fsck", "--full")


async def test_nothing_goes_beside_a_run_or_a_backup_and_no_run_starts_while_it_goes(bench, monkeypatch):
    monkeypatch.setattr(mirrors, "SWAP_ATTEMPTS", 1)
    monkeypatch.setattr(mirrors, "SECONDS_BETWEEN_ATTEMPTS", 0)
    drop_leak(bench)
    await add_session(bench, "busy", running=True)
    for busy in (
        bench.lock.hold("busy", wait=False),
        bench.mirror.guard.wait_for(MirrorTurn.DELETE, shared=True),
    ):
        async with busy:
            assert [type(each) for each in await sweep(bench)] == [NotRemoved]
    assert await held(bench, bench.leak)

    with bench.mirror.guard.take(MirrorTurn.DELETE):
        starting = asyncio.create_task(bench.mirror.require(bench.head))
        await bench.workspaces.fetch("shop")
        assert not starting.done()
    await starting


async def test_a_crash_in_the_swap_is_made_good_by_the_next_sweep(bench, monkeypatch):
    drop_leak(bench)
    with monkeypatch.context() as patched:
        patched.setattr(Pruning, "_replace_objects", lambda _: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            await sweep(bench)
    await sweep(bench)

    assert await held(bench, bench.leak, bench.blob, bench.head) == {bench.head}


async def test_a_service_notices_that_another_process_has_pruned(bench):
    service = bench.mirror
    drop_leak(bench)
    bench.configure()

    assert await sweep(bench) == DROPPED
    assert list(await service.known_refs()) == ["refs/heads/main"]


async def test_a_spare_of_a_purged_commit_shows_nothing_of_it(bench):
    clean = bench.commit({f"data/{number}.txt": "" for number in range(FEWEST_FILES)})
    bench.head = purged = bench.commit({"data/key.txt": "a key\n"})
    await bench.workspaces.fetch("shop")
    async with bench.open("first") as workspace:
        await workspace.ready()
    await until(lambda: list(bench.data.glob(f"spares/shop/{purged}")))
    git(bench.repo, "reset", "--hard", clean)
    bench.head = clean
    assert (await sweep(bench), await held(bench, purged)) == (DROPPED, set())

    async with bench.open("next") as workspace:
        look = f"git fsck && git status --short && ! grep -rl -e {purged} -e 'a key' . && echo clean"
        assert await sh(workspace, look) == "clean\n"
    assert not list(bench.data.glob(f"spares/shop/{purged}"))
