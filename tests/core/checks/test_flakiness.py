"""Failures that come and go, checks that never end, and long suites."""

import pytest

from core.checks import rework, rounds
from core.sessions.verdicts import Verdict
from tests.core.checks.conftest import put, said


def counting(tmp_path, on_change, on_base=""):
    """A check that fails on the runs with these numbers. Each side counts its own."""
    run = f"""if [ -e x ]; then side=change failing='{on_change}'; else side=base failing='{on_base}'; fi
    echo >> {tmp_path}/$side
    for each in $failing; do [ "$(wc -l < {tmp_path}/$side)" != $each ] || exit 1; done"""
    return [{"name": "one", "run": run}]


async def test_a_failure_that_the_base_shows_too_is_the_checks_fault(unconfined, tmp_path):
    report = await unconfined.check({}, "touch x", checks=counting(tmp_path, "1", on_base="3"))

    assert (report.verdict, report.checks[0].is_flaky, report.callouts) == (Verdict.PASSED, True, ())


async def test_one_that_the_base_never_shows_goes_back_and_luck_does_not_clear_it(unconfined, tmp_path):
    report = await unconfined.check({}, "touch x", checks=counting(tmp_path, "1 5"))
    lucky, mended = await unconfined.then("touch y"), await unconfined.then("touch z")

    assert "failed in one run and not in the next, but in none of" in rework.conclude(report, [], 2)[-1].text
    assert "flaky" not in said(report)
    assert [each.verdict for each in (report, lucky, mended)] == [
        Verdict.FAILED,
        Verdict.FAILED,
        Verdict.PASSED,
    ]


async def test_asking_again_gives_the_base_further_chances(unconfined, tmp_path):
    first = await unconfined.check({}, "touch x", checks=counting(tmp_path, "1", on_base="13"))

    assert (first.verdict, (await unconfined.then("true")).verdict) == (Verdict.FAILED, Verdict.PASSED)


async def test_another_tests_flakiness_is_no_excuse(unconfined, tmp_path):
    def every(name, step):
        count = f"    with open('{tmp_path}/{name}', 'a+') as file:\n        file.write('.')\n"
        return f"def test_{name}():\n{count}        assert file.tell() % {step}\n"

    files = {"test_old.py": f"import os\ndef test_a(): pass\n{every('old', 4)}"}
    (tmp_path / "new").write_text("." * 99)
    report = await unconfined.check(files, put("test_new.py", every("new", 100)))

    assert (report.verdict, report.checks[0].is_unsteady) == (Verdict.FAILED, True), said(report)


async def test_what_a_run_left_behind_does_not_make_the_next_pass(unconfined):
    checks = [{"name": "one", "run": "[ ! -e x ] || [ -e seen ] || { touch seen; false; }"}]
    report = await unconfined.check({}, "touch x", checks=checks)

    assert (report.verdict, report.checks[0].is_unsteady) == (Verdict.FAILED, False)


async def test_an_endless_loop_goes_back_with_the_test_that_was_running(unconfined):
    files = {
        "rate.py": "def rate(): return 1\n",
        "test_rate.py": "import rate\ndef test_rate(): assert rate.rate()\n",
    }
    checks = [{"name": "one", "run": "pytest -q", "timeout": 12}]
    report = await unconfined.check(
        files, put("rate.py", "def rate():\n    while True: pass\n"), checks=checks
    )

    assert report.verdict is Verdict.FAILED, said(report)
    assert "It timed out after 12 s. It was running test_rate" in rework.conclude(report, [], 2)[-1].text


@pytest.fixture
def all_are_long(monkeypatch):
    monkeypatch.setattr(rounds, "LONG_SECONDS", 0)


@pytest.mark.usefixtures("all_are_long")
async def test_a_long_suites_first_failure_waits_for_no_other_run(unconfined, tmp_path):
    gate = tmp_path / "gate"
    run = (
        f"if [ -e x ]; then echo >> {tmp_path}/count; else until [ -e {gate} ]; do sleep 0.1; done; fi; false"
    )
    early = await unconfined.check({}, "touch x", hurry=True, checks=[{"name": "one", "run": run}])
    _, request, told = rework.conclude(early, [], 2)
    gate.touch()
    whole = await unconfined.then("true")

    assert (early.verdict, "may be older than the change" in told.text) == (Verdict.FAILED, True)
    assert (whole.verdict, (tmp_path / "count").read_text()) == (Verdict.NO_NEW_FAILURES, "\n")
    assert len(rework.conclude(whole, [request], 2)) == 1


async def test_a_pass_after_no_more_than_a_comment_is_repeated(unconfined, tmp_path):
    failed = await unconfined.check({}, "touch x", checks=counting(tmp_path, "1 2 4"))
    lucky = await unconfined.then(put("shop/rates.py", "# Mended.\n"))

    assert (failed.verdict, lucky.verdict, lucky.checks[0].is_unsteady) == (
        Verdict.FAILED,
        Verdict.FAILED,
        True,
    )
