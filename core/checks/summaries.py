"""Reads what test runners print: their counts, and the tests that they name."""

import re
from collections.abc import Callable, Iterable

from core.checks.cases import Case, Status, Tally, case, place_in, tally
from core.sessions.verdicts import Counts

LONGEST_LINE = 1000
_STATUSES: dict[str, Status] = {
    **dict.fromkeys(["passed", "pass", "passing", "ok", "xpassed"], "passed"),
    **dict.fromkeys(["failed", "fail", "failing", "error", "errors", "cancelled"], "failed"),
    **dict.fromkeys(["skipped", "skip", "ignored", "pending", "todo", "xfailed"], "skipped"),
}
_PYTEST_COUNT = r"\d+ (?:x?passed|x?failed|skipped|deselected|errors?|warnings?)"
_COLOUR = re.compile(r"\x1b\[[\d;]*+[A-Za-z]")


def read_summary(output: str) -> Tally | None:
    """None if no known runner spoke. One command may have run several."""
    text = "\n".join(line[:LONGEST_LINE] for line in _COLOUR.sub("", output).splitlines())
    if not (found := [each for reader in _READERS if (each := reader(text))]):
        return None
    return tally((each for _, cases in found for each in cases), sum((c for c, _ in found), Counts()))


Reading = tuple[Counts, list[Case]] | None


def _lines(pattern: str, text: str) -> list[re.Match[str]]:
    return list(re.finditer(pattern, text, re.MULTILINE))


def _add_up(pairs: Iterable[tuple[str, str]]) -> Counts:
    known = (Counts(**{_STATUSES[word]: int(number)}) for number, word in pairs if word in _STATUSES)
    return sum(known, Counts())


def _counted(lines: Iterable[re.Match[str]]) -> Counts:
    return _add_up(pair for line in lines for pair in re.findall(r"(\d{1,9}) ([a-z]+)", line[0]))


def _pytest(text: str) -> Reading:
    if not (
        totals := _lines(rf"^=* ?(?:no tests ran|{_PYTEST_COUNT}(?:, \d+ [a-z ]+)*) in [\d.]+s\b.*", text)
    ):
        return None
    cases = [
        case(found[1], "failed", found[2] or "", found[1].partition("::")[0], is_file="::" not in found[1])
        for found in _lines(r"^(?:FAILED|ERROR) (\S+\.py\b.*?)(?: - (.*))?$", text)
    ]
    return _counted(totals), cases


def _unittest(text: str) -> Reading:
    if not (totals := _lines(r"^Ran (\d{1,9}) tests? in .*\n\n((?:OK|FAILED|NO TESTS RAN).*)", text)):
        return None
    notes = " ".join(found[2] for found in totals)
    failed = sum(map(int, re.findall(r"(?<!expected )(?:failures|errors|successes)=(\d{1,9})", notes)))
    skipped = sum(map(int, re.findall(r"(?:skipped|expected failures)=(\d{1,9})", notes)))
    passed = max(0, sum(int(found[1]) for found in totals) - failed - skipped)
    cases = [
        case(found[1], "passed" if found[2] == "ok" else "skipped")
        for found in _lines(r"^\w+ \(([\w.]+)\)(?:\n.*?)?? \.\.\. (ok$|skipped|expected failure)", text)
        if not re.search(r"\.\.\. (FAIL|ERROR)", found[0])
    ]
    for section in text.split("=" * 70 + "\n")[1:]:
        if found := re.match(r"(?:FAIL|ERROR): (\w+) \(([\w.]+)\)", section):
            cases.append(_unittest_failure(found[1], found[2], section))
    return Counts(passed=passed, failed=failed, skipped=skipped), cases


def _unittest_failure(function: str, name: str, section: str) -> Case:
    raised = _lines(r"^[\w.]+(?:Error|Exception)\b.*", section)
    module = name.removeprefix("unittest.loader._FailedTest.")
    is_file = module != name or function in ("setUpClass", "setUpModule")
    return case(module, "failed", raised[-1][0] if raised else "", place_in(section), is_file=is_file)


def _node(text: str) -> Reading:
    if not _lines(r"^[#ℹ] tests \d+$", text):
        return None
    totals = _lines(r"^[#ℹ] ([a-z]+) (\d{1,9})$", text)
    cases = [
        case(found[2], "skipped" if found[3] else "failed" if found[1] else "passed", *_tap_details(found[4]))
        for found in _lines(
            r"^ *(not )?ok \d+ - (.*?)( # (?:SKIP|TODO).*)?\n((?: +.*\n){0,60}? +\.\.\.$)?", text
        )
        if "type: 'suite'" not in (found[4] or "")
    ]
    return _add_up((found[2], found[1]) for found in totals), cases


def _tap_details(block: str | None) -> tuple[str, str]:
    error = re.search(r"error: (?:\|-)?((?s:.*?))\n +code:", block or "")
    return (" ".join(error[1].split()), place_in(block or "")) if error else ("", "")


def _go(text: str) -> Reading:
    cases: list[Case] = []
    start = 0
    packages = _lines(r"^(ok  |FAIL|\?   )\t(\S+)(.*)", text)
    for package in packages:
        section, start = text[start : package.start()], package.end()
        named = [
            case(f"{package[2]}::{found[2]}", _STATUSES[found[1].lower()])
            for found in _lines(r"^ *--- (PASS|FAIL|SKIP): (\S+)", section)
        ]
        if package[1] == "FAIL" and not any(each.counts.failed for each in named):
            named.append(case(package[2], "failed", package[3], place_in(section), is_file=True))
        elif package[1] == "ok  " and not named and "no tests" not in package[3]:
            return None  # Without -v, the tests that pass aren't counted.
        cases += named
    return (tally(cases).counts, cases) if packages else None


def _cargo(text: str) -> Reading:
    if not (totals := _lines(r"^test result: .*", text)):
        return None
    panics = {
        found[1]: (found[3], found[2])
        for found in _lines(r"^thread '(.*?)' (?:\(\d+\) )?panicked at (\S+:\d+):\d+:\n(.*)", text)
    }
    cases = [
        # A doc test is named after its line, which any edit above it moves.
        case(re.sub(r" \(line \d+\)", "", found[1]), _STATUSES[found[2].lower()], *panics.get(found[1], ()))
        for found in _lines(r"^test (.+?)(?: - should panic)? \.\.\. (ok|FAILED|ignored)\b", text)
    ]
    return _counted(totals), cases


def _jest_vitest_or_mocha(text: str) -> Reading:
    totals = _lines(
        r"^Tests: +\d.*|^ +Tests +\d.*|^  \d+ (?:passing|failing|pending)\b|^No tests? (?:files )?found", text
    )
    headings = _lines(r"^  ● (?!Console$)(.+)", text.partition("Summary of all failing tests")[0])
    return (_counted(totals), [case(found[1], "failed") for found in headings]) if totals else None


_READERS: tuple[Callable[[str], Reading], ...] = (
    _pytest,
    _unittest,
    _node,
    _go,
    _cargo,
    _jest_vitest_or_mocha,
)
