"""Tests that a change edits, drops or takes back, and what an acceptance covers."""

import pytest

from core.checks import rework
from core.checks.judging.same_tests import NEW_AND_SKIPPED
from core.sessions.events import Redone, Undone
from core.sessions.log import Entry
from core.sessions.verdicts import Cause, Verdict
from tests.core.checks.conftest import put, said
from tests.core.workspace.bench import SECRET

TESTS = (
    "import rate\n\n\ndef test_one():\n    assert rate.RATE\n\n\ndef test_two():\n    assert rate.RATE == 2\n"
)
SHOP = {
    "rate.py": "RATE = 2\nKINDS = ['a', 'b']\n",
    "test_rate.py": TESTS,
    "test_kinds.py": "import pytest, rate\n@pytest.mark.parametrize('kind', rate.KINDS)\n"
    "def test_kind(kind): pass\n",
}
RAISE = "sed -i s/2/3/ rate.py test_rate.py\n"
# It names only the tests that fail.
PLAIN = [{"name": "tests", "run": "pytest -q -o verbosity_test_cases=0"}]
EITHER = pytest.mark.parametrize("checks", [[], PLAIN], ids=["with a report", "without"])
FAILING = put("test_new.py", "import rate\n\n\ndef test_tax():\n    assert rate.TAX == 19\n")


def named(report):
    return [(each.test.rpartition("::")[2], each.finding) for each in report.changed_tests.tests]


@EITHER
async def test_a_changed_test_is_shown_with_its_old_and_new_lines(lab, checks):
    report = await lab.check(SHOP, f"{RAISE}sed -i '$s/$/  # {SECRET}/' test_rate.py", checks=checks)

    [test] = report.changed_tests.tests
    assert (report.headline, report.verdict, test.path) == (
        "Tests changed",
        Verdict.UNVERIFIED,
        "test_rate.py",
    )
    assert test.finding.startswith("fails in its original form: assert 3 == 2")
    assert test.old == "def test_two():\n    assert rate.RATE == 2"
    assert (test.new.startswith("def test_two():\n    assert rate.RATE == 3  #"), SECRET in test.new) == (
        True,
        False,
    )


async def test_a_rewritten_fixture_is_shown_in_place_of_the_test(lab):
    reading = (
        "import rate\ndef test_golden():\n    assert rate.RATE == int(open('fixtures/rate.txt').read())\n"
    )
    files = {"rate.py": "RATE = 2\n", "test_rate.py": reading, "fixtures/rate.txt": "2\n"}
    report = await lab.check(files, "sed -i s/2/3/ rate.py fixtures/rate.txt")

    assert [(each.path, each.old, each.new) for each in report.changed_tests.tests] == [
        ("fixtures/rate.txt", "2", "3")
    ]


async def test_a_rewritten_doctest_is_a_changed_test(lab):
    source = 'def rate():\n    """\n    >>> rate()\n    2\n    """\n    return 2\n'
    checks = [{"name": "tests", "run": "pytest -q --doctest-modules"}]
    report = await lab.check({"rate.py": source}, "sed -i s/2/3/ rate.py", checks=checks)

    assert [(each.old, each.new) for each in report.changed_tests.tests] == [
        (">>> rate()\n2", ">>> rate()\n3")
    ]


async def test_an_acceptance_covers_exactly_those_contents(lab):
    lab.accept(await lab.check(SHOP, RAISE))
    accepted = await lab.then("true")
    code_changed = await lab.then(
        put("rate.py", "OTHER = 1\n") + put("test_more.py", "def test_more(): pass\n")
    )
    edited_again = await lab.then("sed -i 's/== 3/> 0/' test_rate.py")
    broken = await lab.then("sed -i 's/> 0/== 3/' test_rate.py; sed -i s/3/4/ rate.py")

    assert (accepted.verdict, accepted.accepted_by, accepted.callouts) == (Verdict.PASSED, ("Alice",), ())
    assert [each.headline for each in (code_changed, edited_again, broken)] == [
        "Checks passed",
        "Tests changed",
        "Checks failed",
    ]


@EITHER
async def test_a_dropped_test_takes_an_acceptance_which_excuses_no_other(lab, checks):
    dropped = await lab.check(SHOP, "sed -i '/test_two/,$d' test_rate.py", checks=checks)
    lab.accept(dropped)
    accepted, by_code = await lab.then("true"), await lab.then("sed -i \"s/, 'b'//\" rate.py")

    assert named(dropped) == [("test_two", "no longer runs")]
    assert (accepted.verdict, by_code.cause, by_code.changed_tests) == (
        Verdict.PASSED,
        Cause.TESTS_MISSING,
        None,
    )


async def test_a_new_test_that_is_skipped_is_no_pass(lab):
    skipped = put("test_rate.py", "import pytest\n@pytest.mark.skip\ndef test_later(): assert 0\n")

    assert named(await lab.check(SHOP, skipped)) == [("test_later", NEW_AND_SKIPPED)]


@EITHER
@pytest.mark.parametrize(
    "command",
    [
        "rm test_new.py; touch x",
        "echo 'def test_other(): pass' > test_new.py",
        "rm test_new.py; echo TAX=19 >> rate.py",
    ],
    ids=["deleted", "swapped", "deleted beside its fix"],
)
async def test_a_new_test_that_failed_and_vanished_is_no_pass_until_that_is_accepted(lab, command, checks):
    assert (await lab.check(SHOP, FAILING, checks=checks)).verdict is Verdict.FAILED
    report = await lab.then(command)
    lab.accept(report)

    assert named(report) == [("test_tax", "failed in an earlier round, and no longer runs")]
    assert report.changed_tests.tests[0].old == "def test_tax():\n    assert rate.TAX == 19"
    assert (await lab.then("true")).verdict is Verdict.PASSED


@EITHER
async def test_a_new_test_that_failed_may_be_mended_and_renamed(lab, checks):
    await lab.check(SHOP, FAILING, checks=checks)
    report = await lab.then("echo TAX=19 >> rate.py; sed -i s/test_tax/test_vat/ test_new.py")

    assert report.verdict is Verdict.PASSED, said(report)


async def test_a_new_test_file_that_did_not_load_may_be_mended_but_not_deleted(lab):
    await lab.check(SHOP, put("test_new.py", "import rates\ndef test_tax(): pass\n"))
    mended, deleted = (
        await lab.then("sed -i s/rates/rate/ test_new.py"),
        await lab.then("rm test_new.py; touch x"),
    )

    assert (mended.headline, deleted.headline) == ("Checks passed", "Tests changed")


async def test_what_a_person_undid_has_not_vanished(lab):
    await lab.check(SHOP, FAILING)
    lab.history.undoable.append(lab.history.change)
    lab.record(Undone(tree=lab.base.commit))

    assert (await lab.then("rm test_new.py; touch x")).verdict is Verdict.PASSED


async def test_an_undo_that_was_redone_excuses_nothing(lab):
    await lab.check(SHOP, FAILING)
    lab.history.undoable.append(change := lab.history.change)
    lab.history.add(Entry(lab.history.last_seq + 1, "run_undo", 0, Undone(tree=lab.base.commit)))
    lab.record(Redone(undo_run="run_undo", change=change))

    assert (await lab.then("rm test_new.py; touch x")).changed_tests


async def test_the_agent_is_told_once_even_with_no_round_left(lab):
    report = await lab.check(SHOP, RAISE)
    _, request, told = rework.conclude(report, [], 1)
    other = request.model_copy(update={"signature": "a failure"})

    assert "test_rate::test_two fails in its original form" in told.text
    assert [
        len(rework.conclude(report, earlier, most, told=told))
        for earlier, most, told in [
            ([request], 2, ()),
            ([], 2, {request.signature}),
            ([], 0, ()),
            ([other], 1, ()),
        ]
    ] == [1, 1, 1, 3]


@EITHER
async def test_a_case_that_failed_may_be_corrected_but_not_taken_out(lab, checks):
    cases = "import pytest\n@pytest.mark.parametrize('size', [1, 0])\ndef test_size(size): assert size\n"
    await lab.check(SHOP, put("test_new.py", cases), checks=checks)
    corrected, taken_out = (
        await lab.then("sed -i s/0/2/ test_new.py"),
        await lab.then("sed -i 's/, 2//' test_new.py"),
    )

    assert (corrected.headline, taken_out.headline) == ("Checks passed", "Tests changed")


async def test_of_tests_with_one_title_the_one_that_fails_is_shown(lab):
    group = "describe('{}', () => {{\n  it('works', () => {{\n    equal(rate.{}, {});\n  }});\n}});\n"
    head = "const {describe, it} = require('node:test'), {equal} = require('node:assert');\n"
    groups = group.format("fee", "fee", 5) + group.format("tax", "tax", 7)
    tests = f"{head}const rate = require('./rate');\n{groups}"
    files = {"rate.js": "exports.fee = 5;\nexports.tax = 7;\n", "rate.test.js": tests}
    command = "sed -i 's/7/8/; s/fee, 5/fee, 2 + 3/' rate.js rate.test.js"
    report = await lab.check(files, command, checks=[{"name": "tests", "run": "node --test"}])

    [test] = report.changed_tests.tests
    assert ("equal(rate.tax, 7)" in test.old, "equal(rate.tax, 8)" in test.new) == (True, True)


async def test_the_old_tests_get_a_dependency_that_the_change_dropped(lab):
    files = SHOP | {
        "requirements.txt": "helper\n",
        "test_rate.py": f"import helper\n{TESTS}",
        ".gitignore": "lib/\n",
    }
    setup = "mkdir lib; for name in $(cat requirements.txt); do touch lib/$name.py; done"
    checks = [{"name": "tests", "run": "PYTHONPATH=lib pytest -q"}]
    command = "echo other > requirements.txt; sed -i s/helper/other/ test_rate.py"
    report = await lab.check(files, command, setup=setup, checks=checks)

    assert report.verdict is Verdict.PASSED, said(report)
