"""What counts for a thread's share of the disk, the processor and the memory, and what it costs to know."""

import asyncio
import itertools
import os

import pytest

from core.environment.environment import WorkspaceCallbacks
from core.errors import WorkspaceError
from core.sandbox.launcher import Job
from core.sandbox.processes import Stop
from core.sandbox.shares import disk, disk_share, processor
from core.sandbox.shares.disk import Space
from core.sandbox.shares.footprint import measure
from tests.core.workspace.bench import SECRET, Agent, put, sh
from tests.support import until

MB = 1_000_000
PASSED = "passed its share of the server's disk"


class SmallDisk:
    """Holds only the data folder and `foreign` bytes. Its floor is 32 MB."""

    def __init__(self, bench, monkeypatch, size, files=None):
        self.size, self.files, self.foreign, self.data = size, files, 0, bench.data
        monkeypatch.setattr(disk, "space_at", self.space)
        # No walk finds it, so this disk wouldn't know of it.
        monkeypatch.setattr(disk.Disk, "take_reserve", lambda _: asyncio.sleep(0))
        bench.configure(settings={"limits": {"min_free_disk": 32 * MB}})

    def space(self, _):
        held = measure([self.data])
        used = held.size + self.foreign
        return Space(max(0, self.size - used), used, self.files and self.files - held.files, held.files)


@pytest.fixture
def tight(bench, monkeypatch):
    """A share of 5 MB, on a large disk to which somebody is always writing."""
    free = itertools.count(10**15, -10 * MB)
    monkeypatch.setattr(disk, "space_at", lambda _: Space(next(free), 10**12, None, 0))
    bench.configure(settings={"limits": {"thread_disk": 5 * MB, "min_free_disk": 32 * MB}})
    return bench


def fill(*names, size="3M"):
    return "; ".join(f"head -c {size} /dev/zero > {name}" for name in names)


@pytest.mark.parametrize(
    ("command", "named"),
    [
        (fill("big", "~/big"), ["big (3.1 MB)", "~/big (3.1 MB)"]),
        ("fallocate -l 3M /tmp/a; fallocate -l 3M $OUTPUT_DIR/b", ["/tmp/a (", "$OUTPUT_DIR/b ("]),
        ("mkdir -p build/deep; touch build/deep/{1..1500}", ["largest: build/ ("]),
        (
            f"exec 3>a 4>b; rm a b; {fill('&3', '&4').replace('> ', '>')}",
            ["deleted files that were still open"],
        ),
        (fill("a", "x" * 55 + SECRET), ["x" * 55 + "["]),
    ],
)
async def test_whatever_a_thread_writes_counts_and_the_largest_is_named(tight, command, named):
    told = []

    async def report(text):
        told.append(text)

    async with tight.open(callbacks=WorkspaceCallbacks(report=report)) as workspace:
        text = await Agent(workspace).text("bash", command=f"{command}; sleep 60")

    assert f"Stopped: the thread {PASSED}" in text
    assert [name for name in named if name not in text or name not in told[0]] == []


async def test_links_count_once_and_lead_nowhere(bench):
    put(bench.root, {"outside/large": b"x" * MB, "thread/checkout/file": b"x" * MB})
    checkout = bench.root / "thread/checkout"
    (checkout / "away").symlink_to(bench.root / "outside")
    (checkout / "twin").hardlink_to(checkout / "file")

    assert MB < measure([checkout.parent]).size < 1.1 * MB


async def test_a_background_process_and_a_trial_count_with_the_rest(tight):
    async with tight.open() as workspace:
        await workspace.ready()
        server = workspace.background.start(1, Job(f"{fill('/tmp/a')}; touch /tmp/up; sleep 60"), 60)
        await until((tight.folder() / "tmp/up").exists)
        async with tight.workspaces.open_trial("one", "shop", workspace.base, tight.head) as trial:
            assert (await trial.run(f"{fill('b')}; sleep 60", 60)).stop is Stop.SHARE
            with pytest.raises(WorkspaceError, match=PASSED):
                await trial.run("true", 60)
        await server.wait(60)

        assert (await server.news()).stop is Stop.SHARE
        assert "the files of its checks and services" in await workspace.tell_of_overrun()
        assert await workspace.tell_of_overrun() == ""


async def test_over_its_share_a_thread_can_delete_but_not_grow_also_after_a_restart(tight):
    async with tight.open() as workspace:
        await workspace.run(fill("/tmp/a", "/tmp/b"), 60)
    tight.configure(settings={"limits": {"thread_disk": 5 * MB, "min_free_disk": 32 * MB}})
    assert tight.workspaces.shares.is_over("one")

    async with tight.open() as workspace:
        more = fill("/tmp/c1", "/tmp/c2", "/tmp/c3", size="900K")
        assert (await workspace.run(f"{more}; sleep 60", 60)).stop is Stop.SHARE
        assert "File size limit" in (await workspace.run(f"{fill('/tmp/d', size='900K')}; :", 60)).output
        await sh(workspace, "sleep 0.3; rm /tmp/*")
        await sh(workspace, fill("/tmp/a"))
    assert not tight.workspaces.shares.is_over("one")


async def test_after_a_restart_nothing_makes_way_for_what_a_thread_holds_beyond_its_share(bench, monkeypatch):
    small = SmallDisk(bench, monkeypatch, 52 * MB)
    async with bench.open() as workspace:
        await workspace.run("fallocate -l 12M /tmp/a; fallocate -l 12M /tmp/b", 60)
    bench.configure(settings={"limits": {"min_free_disk": 32 * MB}})
    asked = []

    async def free_up(_):
        asked.append(True)

    bench.workspaces.disk.free_up = free_up
    await bench.workspaces.disk.make_room(0)
    assert bench.workspaces.disk.is_under_floor() and not asked and not bench.workspaces.disk.is_full()

    small.foreign = 20 * MB
    await bench.workspaces.disk.make_room(0)
    assert asked and bench.workspaces.disk.is_full() and bench.workspaces.shares.is_over("one")


async def test_on_a_disk_full_of_finished_threads_they_make_way_for_an_ordinary_build(bench, monkeypatch):
    SmallDisk(bench, monkeypatch, 100 * MB)
    old = [bench.folder(f"old{number}") / "checkout/data" for number in range(8)]
    put(bench.root, dict.fromkeys(old, b"x" * 8 * MB))

    async def free_up(is_short):
        while is_short():
            old.pop().unlink()

    async with bench.open() as workspace:
        await workspace.ready()
        bench.workspaces.disk.free_up = free_up
        await sh(workspace, f"{fill('/tmp/a', size='6M')}; sleep 0.3")
        assert await workspace.tell_of_overrun() == ""
    await until(lambda: len(old) == 7)


async def test_a_thread_passes_its_share_only_by_growing_whoever_else_fills_the_disk(bench, monkeypatch):
    small = SmallDisk(bench, monkeypatch, 132 * MB)
    async with bench.open() as workspace, bench.open("two") as other:
        await sh(workspace, "fallocate -l 30M /tmp/build")
        waiting = asyncio.create_task(sh(workspace, "touch up; while [ -e up ]; do sleep 0.05; done"))
        await until((bench.checkout / "up").exists)
        filled = await other.run("for n in 1 2 3; do fallocate -l 30M /tmp/$n; done; sleep 60", 60)
        await sh(other, "rm /tmp/*")
        small.foreign = 62 * MB
        await workspace.launcher.share.check_disk(anyway=True)
        (bench.checkout / "up").unlink()
        await waiting
        assert (filled.stop, await workspace.tell_of_overrun()) == (Stop.SHARE, "")

    async with bench.open() as workspace:
        await sh(workspace, "fallocate -l 3M /tmp/more")
        assert await workspace.tell_of_overrun() == ""
        assert (await workspace.run("fallocate -l 3M /tmp/most; sleep 60", 60)).stop is Stop.SHARE


async def test_sub_agents_whose_checkouts_have_gone_add_nothing_to_a_share(bench, monkeypatch):
    SmallDisk(bench, monkeypatch, 52 * MB)
    async with bench.open() as workspace:
        for number in range(10):
            with bench.workspaces.shares.join(bench.folder(f"ended{number}"), bench.folder()):
                workspace.launcher.share.disk.usual_size = lambda: asyncio.sleep(0, 5 * MB)
        await workspace.run("fallocate -l 9M /tmp/a; fallocate -l 9M /tmp/b", 60)
        assert PASSED in await workspace.tell_of_overrun()


async def test_one_thread_cannot_take_all_the_files_that_a_disk_can_have(bench, monkeypatch):
    SmallDisk(bench, monkeypatch, 10**12, files=1000)
    async with bench.open() as workspace:
        assert (await workspace.run("touch /tmp/{1..800}; sleep 60", 60)).stop is Stop.SHARE
        assert "files, and may hold" in await workspace.tell_of_overrun()


async def test_on_a_disk_that_something_else_has_filled_commands_stop_and_can_then_delete(bench, monkeypatch):
    small = SmallDisk(bench, monkeypatch, 100 * MB)
    async with bench.open() as workspace:
        command = asyncio.create_task(workspace.run("touch started; sleep 60", 60))
        await until((bench.checkout / "started").exists)
        small.foreign = 100 * MB
        assert (await command).stop is Stop.DISK

        result = await workspace.run("sleep 0.3; rm started", 60)
        assert result.ok and "disk is almost full" in result.problems[0]
        assert await workspace.tell_of_overrun() == ""


@pytest.mark.parametrize("used", [10**9, 10**13])
async def test_nothing_is_walked_while_little_is_written(bench, monkeypatch, used):
    monkeypatch.setattr(disk, "space_at", lambda _: Space(10**11, used, 10**7, 10**5))
    monkeypatch.setattr(disk.Disk, "take_reserve", lambda _: asyncio.sleep(0))
    monkeypatch.setattr(disk_share, "measure", lambda *_: pytest.fail("It walked."))
    async with bench.open() as workspace:
        await sh(workspace, "touch new; sleep 0.2")


async def test_many_busy_processes_give_way_for_good_and_other_threads_do_not(bench, monkeypatch):
    monkeypatch.setattr(processor, "cores", lambda: 1)
    own = os.getpriority(os.PRIO_PROCESS, 0)
    spin = "for n in 1 2 3 4; do while :; do :; done & done"
    wait = f"until [ $(nice) -ge {min(own + 6, 19)} ]; do sleep 0.1; done"
    async with bench.open() as busy, bench.open("two") as other:
        beside = asyncio.create_task(sh(other, "until [ -e go ]; do sleep 0.1; done; nice"))
        assert int(await sh(busy, f"{spin}; {wait}; renice -n {own} $$ >/dev/null 2>&1; nice")) > own
        (bench.folder("two") / "checkout/go").touch()

        assert int(await beside) == int(await sh(busy, "nice")) == own


@pytest.mark.parametrize(("busy", "steps"), [(0, 0), (8, 0), (16, 3), (64, 9), (2048, 24)])
def test_a_thread_weighs_about_one_task_for_each_core(monkeypatch, busy, steps):
    monkeypatch.setattr(processor, "cores", lambda: 8)
    assert processor.niceness(busy) == steps


@pytest.mark.parametrize(
    ("limit", "value", "takes"),
    [
        ("thread_memory", 40 * MB, lambda n: f"(head -c {n}M /dev/zero; sleep 60) | tail -c 99M & :"),
        ("thread_processes", 40, lambda n: f"for n in $(seq {n}); do sleep 60 & done"),
    ],
)
async def test_a_threads_commands_add_up_and_the_largest_is_stopped(bench, limit, value, takes):
    bench.configure(settings={"limits": {limit: value}})
    async with bench.open() as workspace:
        await workspace.ready()
        first = workspace.background.start(1, Job(f"{takes(10)}; touch up; sleep 60; :"), 60)
        await until((bench.checkout / "up").exists)
        result = await workspace.run(f"{takes(30)}; sleep 60; :", 60)

        assert result.stop is Stop.CROWD and f"limits.{limit}" in result.why_stopped
        assert first.is_running
