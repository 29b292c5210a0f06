"""Reads the output of pytest and unittest."""

import re
from collections.abc import Iterator

from core.checks.parsers.cases import Case, Tally, case, less, place_in, tally
from core.checks.parsers.lines import STATUSES, counted, ended_by, first, headed_by, lines
from core.sessions.verdicts import Counts

_COUNT = r"\d+ (?:x?passed|x?failed|skipped|deselected|errors?|warnings?)"
_TOTALS = rf"^=* ?(?:no tests ran|{_COUNT}(?:, \d+ [a-z ]+)*) in [\d.]+s\b.*"
_OUTCOME = r"PASSED|FAILED|ERROR|SKIPPED|XFAIL|XPASS"
# Parameters may hold anything, " - " too.
_ID = r"[^\s:]+\.\w+(?:::[^\s\[]+(?:\[.*?\])?)?"
_FIXTURES = ("setUpClass", "setUpModule", "tearDownClass", "tearDownModule")
_NOT_LOADED = r"^unittest\.loader\.(?:_FailedTest|ModuleSkipped)\."


def read_pytest(text: str) -> Iterator[Tally]:
    for run, totals in ended_by(_TOTALS, text):
        progress, _, summary = run.partition(" short test summary info ")
        shown, listed = list(_progress(progress)), list(_listed(summary or run, _traces(progress)))
        failed = _failed(listed) or _failed(shown)
        reports = failed + (_unfailed(shown) or _unfailed(listed))
        # Pytest counts a failed subtest or teardown beside its test, so mending it would seem to lose a test.
        tests = {each.name: each for each in reversed(reports)}.values()
        yield tally(reversed(tests), less(counted(totals[0]) + tally(tests).counts, tally(reports).counts))


def _failed(cases: list[Case]) -> list[Case]:
    return [each for each in cases if each.counts.failed]


def _unfailed(cases: list[Case]) -> list[Case]:
    return [each for each in cases if not each.counts.failed]


def _progress(text: str) -> Iterator[Case]:
    """The lines of -v. With -s or live logs, what a test prints comes between its name and its outcome."""
    text = re.split(r"(?m)^=+ (?:ERRORS|FAILURES|PASSES|warnings summary) =+$", text)[0]
    if spread := lines(rf"^\[gw\d+\] (?:\[.{{1,20}}?\] )?({_OUTCOME}) ({_ID})(?: <- \S+)? *$", text):
        yield from (case(found[2], STATUSES[found[1].lower()]) for found in spread)
        return
    for found, rest in headed_by(rf"^(?=\S+::)({_ID})(?: <- \S+)? ", text):
        if outcome := first(rf"\b({_OUTCOME})(?: \(.*\))? *(?:\[[ \d/%]+\])?$", rest):
            yield case(found[1], STATUSES[outcome.lower()])


def _listed(summary: str, traces: dict[str, list[str]]) -> Iterator[Case]:
    for found in lines(rf"^({_OUTCOME}|SUBFAILED)(?:[(\[].*?[)\]])? ({_ID})(?: - (.*))?$", summary):
        name, status = found[2], STATUSES[found[1].lower()]
        if status != "failed":
            yield case(name, status)
            continue
        file, _, test = name.partition("::")
        # Tests of several files may share a title.
        trace = next((each for each in traces.get(test.replace("::", ".") or file, []) if file in each), "")
        message = found[3] or first(r"^E +(.*)", trace)
        yield case(name, status, message, place_in(trace) or file, is_file=not test)


def _traces(text: str) -> dict[str, list[str]]:
    title = r"^_+ (?!_ )(?:ERROR (?:collecting|at \w+ of) )?(.+?)(?: \(.*\))? _+$"
    traces: dict[str, list[str]] = {}
    for found, trace in headed_by(title, text):
        traces.setdefault(found[1], []).append(re.split(r"\n(?:-+ Captured |=+)", trace)[0])
    return traces


def read_unittest(text: str) -> Iterator[Tally]:
    for run, totals in ended_by(r"^Ran (\d{1,9}) tests? in .*\n\n((?:OK|FAILED|NO TESTS RAN).*)", text):
        heading = r"^={70}\n(?:FAIL|ERROR|UNEXPECTED SUCCESS): (\w+) \(([\w.]*)\)"
        reports = [(found[1], _failure(found, trace)) for found, trace in headed_by(heading, run)]
        # One for each test, however many of its subtests failed.
        failed = {each.name: each for _, each in reversed(reports)}
        fixtures = {each.name for function, each in reports if function in _FIXTURES}
        started = list(_started(run.partition("=" * 70)[0]))
        cases = [*reversed(failed.values()), *(each for each in started if each.name not in failed)]
        if len(started) == int(totals[1]) and totals[2].startswith("FAILED") == bool(failed):
            yield tally(cases)
            continue
        failures = sum(
            map(int, re.findall(r"(?<!expected )(?:failures|errors|successes)=(\d{1,9})", totals[2]))
        )
        failures = max(failures - len(reports), 0) + len(failed)
        skipped = sum(map(int, re.findall(r"(?:skipped|expected failures)=(\d{1,9})", totals[2])))
        passed = max(0, int(totals[1]) + len(fixtures) - failures - skipped)
        yield tally(cases, Counts(passed=passed, failed=failures, skipped=skipped))


def _started(progress: str) -> Iterator[Case]:
    """The lines of -v. A docstring's first line, and whatever the test prints, come before the outcome."""
    for found, rest in headed_by(r"(?:^|(?<=\.\.\. ))(\w+) \(([\w.]*)\)(?:\n.*?)?? \.\.\.(?= |$)", progress):
        if found[1] not in _FIXTURES:
            outcome = first(r"(?:^ ?|\.\.\. )(ok$|skipped(?= ['\"])|expected(?= failure$))", rest)
            yield case(re.sub(_NOT_LOADED, "", _name(found)), STATUSES[outcome or "ok"])


def _name(found: re.Match[str]) -> str:
    """Before Python 3.11, the brackets hold the class alone. A module's doctest has nothing there."""
    function, owner = found[1], found[2]
    return (
        owner
        if function in _FIXTURES or owner.endswith(f".{function}")
        else f"{owner}.{function}".lstrip(".")
    )


def _failure(found: re.Match[str], trace: str) -> Case:
    name, is_unloaded = re.subn(_NOT_LOADED, "", _name(found))
    message = first(r"^(\S.*)", trace.rpartition('\n  File "')[2].partition("\n")[2].partition("-" * 70)[0])
    return case(name, "failed", message, place_in(trace), is_file=bool(is_unloaded) or found[1] in _FIXTURES)
