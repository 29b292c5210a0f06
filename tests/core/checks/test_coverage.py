"""Coverage reports name the lines of changed files that didn't run, and never bear on a verdict."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core.checks.parsers.coverage import Checkout, missed_lines
from tests.core.checks.executing import executor

FILES = {"web/a/u.js", "web/b/u.js", "a/u.js"}
CHECKOUT = Checkout("/top", "web", FILES.__contains__)
RATES = "exports.rate = x => {\n  if (x)\n    return 1;\n  return 2;\n};\n"
WEB = {"web/package.json": "{}", "web/a/u.js": RATES, "web/b/u.js": RATES, "web/c.js": "exports.c = 1;\n"}
WEB["web/a.test.js"] = (
    "require('./a/u').rate(1); require('./b/u').rate(0); require('./c'); globalThis.it?.('a', () => {});"
)


@pytest.fixture
def execute(tmp_path, monkeypatch, sandbox):
    return executor(tmp_path, monkeypatch, sandbox)


def cobertura(path, sources=(), lines=((1, 1), (2, 0))):
    roots = "".join(f"<source>{each}</source>" for each in sources)
    listed = "".join(f'<line number="{number}" hits="{hits}"/>' for number, hits in lines)
    return (
        f'<!DOCTYPE coverage SYSTEM "coverage-04.dtd"><coverage><sources>{roots}</sources><packages><package>'
        f'<classes><class filename="{path}"><lines>{listed}</lines></class></classes>'
        "</package></packages></coverage>"
    ).encode()


def lcov(path, lines=((1, 1), (2, 0))):
    listed = "".join(f"DA:{number},{hits}\r\n" for number, hits in lines)
    return f"\ufeffTN:\r\nSF:{path}\r\n{listed}end_of_record\r\n".encode()


@pytest.mark.parametrize(
    ("run", "report"),
    [
        ("jest --coverage --coverageReporters cobertura", "coverage/cobertura-coverage.xml"),
        (
            "node --test --experimental-test-coverage "
            "--test-reporter=lcov --test-reporter-destination=a.info",
            "a.info",
        ),
    ],
)
async def test_a_real_report_is_read_for_the_changed_files(execute, run, report):
    attempt = await execute(
        WEB, run, cwd="web", coverage=report, changed=["web/a/u.js", "web/c.js", "README.md"]
    )

    assert (attempt.missed_lines, attempt.coverage_problem) == ({"web/a/u.js": (4,), "web/c.js": ()}, "")


@pytest.mark.parametrize(
    ("report", "path"),
    [
        (lcov("a/u.js"), "web/a/u.js"),
        (lcov("/top/a/u.js"), "a/u.js"),
        (lcov("../a/u.js"), "a/u.js"),
        (lcov("web/b/u.js"), "web/b/u.js"),
        (lcov("/elsewhere/a/u.js"), None),
        (cobertura("u.js", ["/top/web/b"]), "web/b/u.js"),
        (cobertura("u.js", ["b", "c"]), "web/b/u.js"),
        (cobertura("a/u.js", ["/top"]), "a/u.js"),
        (cobertura("a/u.js", ["/site-packages"]), None),
        (cobertura("u.js", ["/top/web/a", "/top/web/b"]), None),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else value,
)
def test_files_of_one_name_are_not_confused(report, path):
    assert missed_lines({"web/report": report}, CHECKOUT, FILES) == ({path: (2,)} if path else {})


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(*[st.lists(st.tuples(st.integers(1, 9), st.integers(0, 2)))] * 2)
def test_a_line_is_missed_only_if_no_report_saw_it_run(one, other):
    reports = {"web/a.xml": cobertura("a/u.js", lines=one), "web/a.info": lcov("a/u.js", other)}

    missed = {number for number, _ in one + other} - {number for number, hits in one + other if hits}
    assert missed_lines(reports, CHECKOUT, FILES) == {"web/a/u.js": tuple(sorted(missed))}


@pytest.mark.parametrize(
    ("run", "problem"),
    [
        ("true", "report was not written"),
        ("touch report", "measures no file"),
        ("echo '{}' > report", "is neither Cobertura nor LCOV"),
        ("echo '<coverage>' > report", "is not well-formed XML"),
        ("echo SF:a.js > report", "ends in the middle of a file"),
        (
            """echo '<!DOCTYPE a [<!ENTITY b "c">]><coverage/>' > report""",
            "declares entities, which aren't read",
        ),
        ("truncate -s 21M report", "is unreadable, or larger than 20,000,000 bytes"),
    ],
)
async def test_a_stale_or_bad_report_is_explained_and_the_check_passes(execute, run, problem):
    attempt = await execute({"a.js": "", "report": lcov("a.js")}, run, coverage="report", changed=["a.js"])

    assert (attempt.passed, attempt.missed_lines) == (True, None)
    assert attempt.coverage_problem == f"Its coverage report {problem}."
