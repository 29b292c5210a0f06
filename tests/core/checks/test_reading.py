"""Reports, runners' summaries, and checks.toml."""

from xml.sax.saxutils import quoteattr

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core.checks.definitions import parse_checks
from core.checks.parsers.cases import tally
from core.checks.parsers.junit import BadReport, read_cases
from core.checks.parsers.summaries import read_summary
from core.errors import ConfigError

SEEDED = settings(derandomize=True, deadline=None, max_examples=60, database=None)
INSIDES = {"": "passed", "<failure/>": "failed", "<error>x</error>": "failed", "<skipped/>": "skipped"}
GO = "=== RUN   TestA\n--- FAIL: TestA (0.00s)\n--- PASS: TestB (0.00s)\nFAIL\nFAIL\tshop\t0.1s\n"
CARGO = "test a ... ok\ntest b ... FAILED\n\ntest result: FAILED. 1 passed; 1 failed; 0 ignored; 0 measured\n"
# Cut down from what the runners printed.
AVA = (
    "  ✔ a\n  ✘ [fail]: b\n  ✔ [expected fail] e\n  ─\n\n"
    "  1 test failed\n  1 known failure\n  1 test skipped\n  1 test todo\n"
)
TAPE = (
    "# a\nok 1 truthy\nnot ok 2 should be equal\nok 3 x # SKIP\n\n1..3\n# tests 3\n"
    "# pass  2\n# skip  1\n# fail  1\n"
)
TURBO = (
    "@x/b:test: cache miss, executing 00c9\n@x/a:test: cache miss, executing 1314\n"
    "@x/b:test:   1 passing (3ms)\n"
    "@x/a:test:   2 passing (1ms)\n@x/b:test:   1 failing\n@x/b:test: \n@x/b:test:   1) c\n"
    "@x/b:test:        no:\n"
)
OLD_UNITTEST = (
    f"test_b (a.T) ... test_c (a.T) ... ok\n\n{'=' * 70}\nFAIL: test_b (a.T) (i=1)\n{'-' * 70}\n"
    "Ran 2 tests in 0.0s\n\nFAILED (failures=1)\n"
)
XDIST = "[gw0] [ 50%] FAILED a.py::b[x - y] \n[gw1] [100%] PASSED a.py::c \n= 1 failed, 1 passed in 1s =\n"
CRASH = (
    "     Running tests/it.rs (target/debug/deps/it-d6c00e1614d165e9)\n\nrunning 1 test\n"
    "  process didn't exit successfully: `it-d6c00e1614d165e9` (signal: 6, SIGABRT: process abort signal)\n"
)
ODD_LINES = ["# tests 1", "ok 1 - a.js", "9" * 5000 + " passed in 1s", "ℹ tests 1", "▶ a", "      ✔ a (1ms)"]
ODD_LINES += ["FAIL a.js", "  ● a", "Tests: 1 failed, 1 total", "  Tests  1 failed (1)", " FAIL  a.js > b"]
ODD_LINES += ["  1 passing", "# cancelled 0", "        # Subtest: ", "  1) :", "1 example, 2 failures"]


@SEEDED
@given(
    st.lists(st.tuples(st.text("ab <&'\"é", max_size=3), st.sampled_from(list(INSIDES)), st.integers(0, 3)))
)
def test_every_case_is_counted_wherever_it_is_nested(cases):
    body = "".join(
        f"{'<testsuite>' * depth}<testcase name={quoteattr(name)}>{inside}</testcase>{'</testsuite>' * depth}"
        for name, inside, depth in cases
    )
    counts = tally(read_cases(f'<testsuites tests="999">{body}</testsuites>'.encode())).counts

    statuses = [INSIDES[inside] for _, inside, _ in cases]
    assert dict(counts) == {status: statuses.count(status) for status in INSIDES.values()}


@pytest.mark.parametrize(
    "content",
    [
        b'<!DOCTYPE a [<!ENTITY b "c">]><testsuite name="&b;"/>',
        '<!DOCTYPE a [<!ENTITY b "c">]><testsuite name="&b;"/>'.encode("utf-16"),
        b'<?xml version="1.0" encoding="nonsense"?><testsuite/>',
        b"<testsuite>" * 5000 + b"</testsuite>" * 5000,
        b"<html/>",
        b"",
    ],
    ids=["entity", "entity in utf-16", "encoding", "depth", "html", "empty"],
)
def test_a_report_that_is_not_plain_junit_is_refused(content):
    with pytest.raises(BadReport):
        read_cases(content)


@pytest.mark.parametrize(
    ("attributes", "counts"),
    [('name="src/a.js" classname="src/a"', "1 passed"), ('name="a.test.js" classname="test"', "no tests")],
    ids=["a file that ESLint found clean", "a file in which Node ran no test"],
)
def test_a_case_that_is_named_like_a_script(attributes, counts):
    report = f"<testsuites><testcase {attributes}/></testsuites>"

    assert str(tally(read_cases(report.encode())).counts) == counts


def test_long_names_that_differ_at_their_ends_stay_apart():
    report = "".join(f'<testcase name="{"a" * 500}{end}"/>' for end in "xy")

    assert len(tally(read_cases(f"<testsuite>{report}</testsuite>".encode())).cases) == 2


def test_go_without_v_counts_nothing_when_all_is_well():
    assert read_summary("ok  \tshop\t0.1s\n?   \tshop/a\t[no test files]\n") is None


@pytest.mark.parametrize(
    ("output", "counts", "failures"),
    [
        (
            "FAILED a.py::b - no\n== 1 failed, 2 passed, 1 warning in 0.1s ==",
            "2 passed, 1 failed",
            ["a.py::b"],
        ),
        ("\x1b[33mno tests ran in 0.01s\x1b[0m", "no tests", []),
        ("3 deselected in 0.01s", "no tests", []),
        ("Ran 0 tests in 0.000s\n\nOK", "no tests", []),
        ("ℹ tests 3\nℹ pass 2\nℹ fail 0\nℹ skipped 1", "2 passed, 1 skipped", []),
        (GO, "1 passed, 1 failed", ["shop::TestA"]),
        ("?   \tshop\t[no test files]", "no tests", []),
        (CARGO, "1 passed, 1 failed", ["b"]),
        ("Tests:       1 failed, 1 skipped, 4 passed, 6 total", "4 passed, 1 failed, 1 skipped", []),
        ("FAIL ./c.js\n  ● a › b\n\nTests:       1 failed, 1 total", "1 failed", ["c.js::a › b"]),
        ("  0 passing (1ms)", "no tests", []),
        (AVA, "1 passed, 1 failed, 3 skipped", ["b"]),
        (TAPE, "1 passed, 1 failed, 1 skipped", ["a: should be equal"]),
        ("# { total: 3, pass: 1, fail: 1, skip: 1 }", "1 passed, 1 failed, 1 skipped", []),
        (TURBO, "3 passed, 1 failed", ["@x/b::c no"]),
        (OLD_UNITTEST, "1 passed, 1 failed", ["a.T.test_b"]),
        (XDIST, "1 passed, 1 failed", ["a.py::b[x - y]"]),
        (CRASH, "1 failed", ["tests/it.rs"]),
    ],
)
def test_a_runners_summary_is_read(output, counts, failures):
    read = read_summary(output)

    assert (str(read.counts), [case.name for case in read.failures]) == (counts, failures)


@SEEDED
@given(
    st.lists(
        st.sampled_from(
            [*"".join([GO, CARGO, AVA, TAPE, TURBO, OLD_UNITTEST, XDIST, CRASH]).split("\n"), *ODD_LINES * 2]
        ),
        min_size=20,
    )
)
def test_any_mix_of_lines_gives_counts_that_are_not_negative(lines):
    read = read_summary("\n".join(lines) + "\n")

    assert read is None or min(dict(read.counts).values()) >= 0


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("[[checks", "Expected"),
        ("", r"no \[\[checks"),
        ('[[checks]]\nname = "a"\nrun = "b"\njunt = "c"', "did you mean 'junit'"),
        ('[[checks]]\nname = "a"\nrun = "b"\ncwd = "a/../.."', "checks.0.cwd: must be a relative path"),
        ('[[checks]]\nname = "a"\nrun = "b"\n' * 2, "two checks have the name 'a'"),
    ],
)
def test_a_wrong_checks_file_is_explained(text, problem):
    with pytest.raises(ConfigError, match=problem):
        parse_checks(text)


async def test_inferred_pytest_uses_the_projects_own_environment(lab):
    files = {
        "test_a.py": "def test_a(): pass\n",
        ".venv/bin/python": "",
        ".venv/bin/python3": "echo own; exit 127",
    }
    lab.bench.commit(files)
    for program in (lab.bench.repo / ".venv/bin").iterdir():
        program.chmod(0o755)

    assert "couldn't start (own)" in (await lab.check(files, "touch x")).checks[0].reason


def test_a_deeply_indented_stack_under_a_mocha_failure_is_no_title():
    stack = "                at step (a.js:1:1)\n" * 40

    assert read_summary(f"  0 passing\n  1 failing\n\n  1) cart\n{stack}").failures == []


def test_a_modules_doctest_is_named():
    assert list(read_summary("shop ()\nDoctest: shop ... ok\n\nRan 1 test in 0.0s\n\nOK\n").cases) == ["shop"]
