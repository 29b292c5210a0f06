"""The crash suite at a size that fits into CI."""

import asyncio
import shutil
import subprocess
import sys
from pathlib import Path

from tests.chaos.evidence import processes
from tests.chaos.plan import Size
from tests.chaos.trial import run_trial

SEED = 1
SHORT = Size(sessions=4, kills=1, most_steps=2, lease="4s", patience=120)


async def test_every_invariant_holds_on_one_node_and_on_two(tmp_path):
    # Side by side, because both mostly wait.
    outcomes = await asyncio.gather(*(run_trial(tmp_path / str(n), SEED, SHORT, n) for n in (1, 2)))

    for outcome in outcomes:
        assert {name: found for name, found in outcome.violations.items() if found} == {}
        assert all(outcome.work[kind] for kind in ("schedules fired", "cards decided", "links published"))


async def test_a_process_that_is_left_is_found(tmp_path):
    left = await asyncio.create_subprocess_exec(
        sys.executable, "-c", "import sys; sys.stdin.read()", tmp_path, stdin=asyncio.subprocess.PIPE
    )
    found = processes(str(tmp_path))
    await left.communicate(b"\n")

    assert ([line.partition(":")[0] for line in found], processes(str(tmp_path))) == ([str(left.pid)], [])


def test_a_missing_server_is_named_before_any_work_begins(tmp_path):
    for name in ("git", "bwrap"):
        (tmp_path / name).symlink_to(shutil.which("true"))
    done = subprocess.run(
        [sys.executable, "-m", "tests.chaos", "--nodes", "1", "2"],
        env={"PATH": str(tmp_path), "THREADSMITH_TEST_SERVERS": str(tmp_path)},
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )

    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith("Two nodes need") and "MinIO" in done.stderr
