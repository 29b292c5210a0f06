"""What tests load is built from the files in hand, and building never alters the change."""

import asyncio
import json

import pytest

from core.sessions.verdicts import Verdict
from tests.core.checks.conftest import lab, sandbox  # noqa: F401
from tests.core.workspace.bench import Agent, changed, put, sh
from tests.support import until

BUILT = [{"name": "unit", "run": "cat out/* | grep -qx 'FREE_FROM = 100' && ! grep -q BROKEN out/*"}]
COPY = "mkdir out && cp shop/*.py out"
SCRIPTS = json.dumps({"scripts": {"build": COPY}})
EDITABLE = """mkdir -p .venv; echo '{"dir_info": {"editable": true}}' > .venv/direct_url.json"""
CHANGES = {
    "harmless": ("echo '# note' >> shop/rates.py", Verdict.PASSED),
    "edited": ("sed -i s/100/80/ shop/rates.py", Verdict.FAILED),
    "added": ("echo BROKEN > shop/new.py", Verdict.FAILED),
    "deleted": ("git rm -q shop/rates.py", Verdict.FAILED),
}


@pytest.mark.parametrize("key", ["build", "setup"])
@pytest.mark.parametrize(("command", "verdict"), CHANGES.values(), ids=CHANGES)
async def test_checks_never_load_what_was_built_from_the_base(lab, key, command, verdict):  # noqa: F811
    report = await lab.check({"shop/other.py": "A = 1\n"}, command, checks=BUILT, **{key: COPY})
    assert report.verdict is verdict


@pytest.mark.parametrize(
    ("setup", "command"),
    [
        ("npm run -s build", "sed -i 's/py out/py out; echo BROKEN > out\\/more/' package.json"),
        (f"{EDITABLE}; {COPY}", "sed -i s/100/80/ shop/rates.py"),
    ],
    ids=["an edited script", "modules that generate something"],
)
async def test_a_setup_runs_again_for_all_that_went_into_what_it_built(lab, setup, command):  # noqa: F811
    report = await lab.check({"package.json": SCRIPTS}, command, checks=BUILT, setup=setup)
    assert report.verdict is Verdict.FAILED


async def test_a_file_that_the_branch_adds_reaches_a_setup_that_builds(bench):
    bench.configure(setup=COPY)
    for session, expected in (("one", "rates.py\n"), ("two", "new.py\nrates.py\n")):
        async with bench.open(session) as workspace:
            assert await sh(workspace, "ls out") == expected
        bench.commit({"shop/new.py": ""})


async def test_a_change_that_breaks_the_build_fails(lab):  # noqa: F811
    report = await lab.check({}, "git mv shop store", checks=BUILT, build=COPY)
    assert report.verdict is Verdict.FAILED and "build" in report.checks[0].reason


async def test_the_first_command_finds_the_build_which_is_no_change(bench):
    bench.configure(build=f"{COPY}; echo built >> README.md")
    async with bench.open() as workspace:
        assert await sh(workspace, "cat out/rates.py") == "FREE_FROM = 100\n"
        assert await changed(workspace, bench.head) == {}


async def test_a_generated_file_among_tracked_ones_can_be_part_of_the_change(bench):
    bench.head = bench.commit({"gen/rates.py": "FREE_FROM = 100\n"})
    bench.configure(build="cp shop/* gen")
    async with bench.open() as workspace:
        await Agent(workspace).call("write", path="shop/new.py", content="")
        await sh(workspace, "cp shop/* gen")
        assert await changed(workspace, bench.head) == {"gen/new.py": "added", "shop/new.py": "added"}


async def test_a_first_build_that_is_stopped_or_killed_leaves_no_change(bench):
    bench.configure(build="echo stamp >> README.md; touch junk.o; [ -e ~/go ] || sleep 100; touch ~/built")
    async with bench.open() as workspace:
        running = asyncio.create_task(workspace.run("true", 60))
        await until((bench.checkout / "junk.o").exists)
        as_killed = workspace.store.folders.state.read_text()
        running.cancel()
        await asyncio.wait([running])
        assert await changed(workspace, bench.head) == {}
    put(bench.folder(), {"environment.json": as_killed, "checkout/junk.o": "", "home/go": ""})
    async with bench.open() as workspace:
        assert await changed(workspace, bench.head) == {}
        await sh(workspace, "test -e ~/built")
