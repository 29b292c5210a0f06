"""Reports, runners' summaries, and checks.toml."""

from xml.sax.saxutils import quoteattr

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core.checks.cases import tally
from core.checks.definitions import parse_checks
from core.checks.junit import BadReport, read_cases
from core.checks.summaries import read_summary
from core.errors import ConfigError

SEEDED = settings(derandomize=True, deadline=None, max_examples=60, database=None)
INSIDES = {"": "passed", "<failure/>": "failed", "<error>x</error>": "failed", "<skipped/>": "skipped"}
GO = "=== RUN   TestA\n--- FAIL: TestA (0.00s)\n--- PASS: TestB (0.00s)\nFAIL\nFAIL\tshop\t0.1s\n"
CARGO = "test a ... ok\ntest b ... FAILED\n\ntest result: FAILED. 1 passed; 1 failed; 0 ignored; 0 measured\n"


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
        ("  ● a › b\n\nTests:       1 failed, 1 total", "1 failed", ["a › b"]),
        ("  0 passing (1ms)", "no tests", []),
    ],
)
def test_a_runners_summary_is_read(output, counts, failures):
    read = read_summary(output)

    assert (str(read.counts), [case.name for case in read.failures]) == (counts, failures)


@SEEDED
@given(
    st.lists(
        st.sampled_from(
            [*GO.split("\n"), *CARGO.split("\n"), "# tests 1", "ok 1 - a.js", "9" * 5000 + " passed in 1s"]
        )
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
