"""A check that reaches a limit says which test it was running."""

import asyncio
import os

import psutil
import pytest

from core.checks.running import cut_off
from core.sandbox import commands, processes
from core.sandbox.limits import ResourceUsage
from core.sandbox.processes import Bounds, Program, Stop
from tests.core.checks.executing import CRATE, GO_MODULE, executor
from tests.core.workspace.bench import SECRET

PYTHON = {
    "shop.py": "def spin():\n    open('spinning', 'w').close()\n    while True: pass\n",
    "test_shop.py": (
        "import shop, unittest\nclass T(unittest.TestCase):\n"
        "    def test_a(self): pass\n    def test_loops(self): shop.spin()\n    def test_z(self): pass\n"
    ),
}
SUITE = "describe('cart', () => {\n  it('adds', () => {});\n  it('loops', () => { shop.spin(); });\n});\n"
SCRIPT = {
    "package.json": "{}",
    "shop.js": "exports.spin = () => {\n  require('fs').writeFileSync('spinning', ''); for (;;) {}\n};\n",
}
PLAIN = SCRIPT | {"a.test.js": f"const shop = require('./shop');\n{SUITE}"}
NODE = {**PLAIN, "a.test.js": f"const {{describe, it}} = require('node:test'); {PLAIN['a.test.js']}"}
VITEST = SCRIPT | {"a.test.js": f"import shop from './shop'; import {{describe, it}} from 'vitest';\n{SUITE}"}
GO = GO_MODULE | {
    "shop.go": 'package shop\nimport "os"\nfunc Spin() { os.Create("spinning"); for {} }\n',
    "shop_test.go": (
        'package shop\nimport "testing"\nfunc TestWaits(t *testing.T) { t.Parallel() }\n'
        'func TestLoops(t *testing.T) { t.Run("once", func(t *testing.T) {\nSpin() }) }\n'
    ),
    "tax/tax_test.go": 'package tax\nimport "testing"\nfunc TestTax(t *testing.T) {}\n',
}
RUST = CRATE | {
    "src/lib.rs": "#[test] fn adds() {}\n"
    '#[test] fn loops() { std::fs::File::create("spinning").unwrap(); loop {} }'
}
IN_PYTHON, IN_SCRIPT = (
    "test_loops (test_shop.py:4), and was at shop.py:3",
    "the test at a.test.js:4, and was at shop.js:2",
)


@pytest.fixture
def execute(tmp_path, monkeypatch, sandbox):
    return executor(tmp_path, monkeypatch, sandbox)


@pytest.fixture
def stopped_in_the_loop(tmp_path, monkeypatch):
    """The limit is reached once the loop has begun, however slow this machine is."""

    def census(pid):
        marks = list(tmp_path.glob("data/sessions/*/checkout/spinning"))
        for mark in marks:
            mark.unlink()
        return ResourceUsage(1, 10**15 * len(marks))

    monkeypatch.setattr(processes, "usage_below", census)
    monkeypatch.setattr(cut_off, "ANSWER_SECONDS_AT_MEMORY_LIMIT", 30)


@pytest.mark.usefixtures("stopped_in_the_loop")
@pytest.mark.parametrize(
    ("files", "run", "running"),
    [
        pytest.param(PYTHON, "pytest -q", IN_PYTHON, id="pytest"),
        pytest.param(PYTHON, "python -m pytest --junitxml=report.xml", IN_PYTHON, id="pytest with a report"),
        pytest.param(PYTHON, "python -m unittest", IN_PYTHON, id="unittest"),
        pytest.param(NODE, "node --test", IN_SCRIPT, id="node"),
        pytest.param(PLAIN, "jest", IN_SCRIPT, id="jest"),
        pytest.param(VITEST, "vitest run", IN_SCRIPT, id="vitest"),
        pytest.param(PLAIN, "mocha --reporter tap a.test.js", IN_SCRIPT, id="mocha"),
        pytest.param(GO, "go test ./...", "TestLoops (shop_test.go:5), and was at shop.go:", id="go"),
        pytest.param(RUST, "cargo test --lib -- --test-threads 2", "loops", id="cargo"),
    ],
)
async def test_the_test_in_an_endless_loop_is_named(execute, files, run, running):
    attempt = await execute(
        files, run, junit="report.xml" if "junit" in run else None, is_confined=files != GO
    )

    assert attempt.running.startswith(running)
    assert (attempt.is_cut_off, attempt.is_final, attempt.tally, attempt.passed) == (True, False, None, False)
    assert "Aborted" not in attempt.tail


@pytest.mark.usefixtures("stopped_in_the_loop")
async def test_a_go_loop_is_found_on_a_thread_that_does_not_yield(execute):
    """As on a busy machine, where that thread gets no turn while another prints the stacks."""
    keeps_first_thread = 'package shop\nimport "runtime"\nfunc init() { runtime.LockOSThread() }\n'
    run = "go test -exec 'env GODEBUG=asyncpreemptoff=1' ."
    attempt = await execute(GO | {"first.go": keeps_first_thread}, run, is_confined=False)

    assert attempt.running.startswith("TestLoops (shop_test.go:5), and was at shop.go:")


@pytest.mark.usefixtures("stopped_in_the_loop")
@pytest.mark.parametrize(
    ("files", "run", "running"),
    [(NODE, "node --test", "a test in a.test.js"), (PLAIN, "mocha a.test.js", "the test after adds")],
)
async def test_without_a_sandbox_no_debugger_is_opened(execute, files, run, running):
    assert (await execute(files, run, is_confined=False)).running == running


@pytest.mark.usefixtures("stopped_in_the_loop")
@pytest.mark.parametrize(
    ("printed", "running"),
    [
        ("test a ... ok\ntest b ... ", "b"),
        (f"ok 1 - uses {SECRET}\n", "the test after uses [redacted"),
        ("ok 1 a\n# tests 1\n# pass 1\n# fail 0\n", ""),
    ],
)
async def test_output_tells_what_it_can(execute, printed, running):
    attempt = await execute({"printed": printed}, "cat printed; touch spinning; sleep 600")

    assert attempt.running.startswith(running) and bool(attempt.running) == bool(running)
    assert attempt.tally is None


async def test_a_report_written_before_the_time_ran_out_shows_nothing(execute):
    files = {"early.xml": '<testsuite><testcase name="a"/></testsuite>'}
    attempt = await execute(files, "cp early.xml report.xml; sleep 600", junit="report.xml", timeout=1)

    assert (attempt.problem, attempt.is_cut_off, attempt.tally) == ("It timed out after 1 s.", True, None)


async def test_a_test_that_prints_without_end_is_named(execute, monkeypatch):
    monkeypatch.setattr(commands, "MOST_OUTPUT", 100_000)
    files = PYTHON | {"shop.py": "def spin():\n    while True: print('x' * 99)\n"}

    assert (await execute(files, "python -m unittest")).running.startswith("test_loops (test_shop.py:4)")


async def test_stop_does_not_wait_for_an_answer():
    asked = asyncio.get_running_loop().create_future()

    async def never_answers(process):
        asked.set_result(process.pid)
        await asyncio.Event().wait()

    program = Program(["sleep", "600"], {"PATH": os.defpath})
    task = asyncio.create_task(processes.run(program, Bounds(0, before_kill=never_answers)))
    pid = await asked
    task.cancel()
    await asyncio.wait([task])

    assert not psutil.pid_exists(pid)


async def test_a_full_disk_leaves_no_time_for_questions():
    async def fail(process):
        raise AssertionError

    async def always():
        return True

    bounds = Bounds(600, disk_is_low=always, before_kill=fail)

    assert (await processes.run(Program(["sleep", "600"], {"PATH": os.defpath}), bounds)).stop is Stop.DISK
