"""Reads TAP, as Node, Mocha and tape print it, and Node's spec reporter, which ends with the same totals."""

import re
from collections.abc import Iterator

from core.checks.parsers.cases import Case, Status, Tally, case, is_script, less, place_in, tally
from core.checks.parsers.lines import STATUSES, add_up, ended_by, first, headed_by, lines, message_in
from core.sessions.verdicts import Counts

_RESULT = r"(not )?ok \d+(?: -)? ?(.*?)( # (?i:SKIP|TODO).*)?$"
_SPEC_LINE = r"^((?:  )*)([▶✔✖﹣⚠]) (.*?)( \([\d.]+ms\))?((?<=ms\)) # .*| # (?:SKIP|TODO))?$"


def read_tap(text: str) -> Iterator[Tally]:
    for run, totals in ended_by(r"^([#ℹ]) tests \d+(?:\n\1 [a-z_]+ +[\d.]+$)*", text):
        counts = add_up((found[2], found[1]) for found in lines(r"^. ([a-z]+) +(\d{1,9})$", totals[0]))
        if totals[1] == "ℹ":
            failures = text[totals.end() :].partition("\nℹ tests ")[0].partition("✖ failing tests:")[2]
            yield tally(_node_spec(run, failures, has_suites="suites 0" not in totals[0]), counts)
        elif "# cancelled" in totals[0]:
            yield tally(_node_tap(run), counts)
        elif re.search(r"\n1\.\.\d+\n$", run):
            yield _tape(run, counts)
        else:
            cases = list(_mocha_tap(run))
            # Its totals leave out the skipped tests.
            yield tally(cases, counts + Counts(skipped=sum(each.counts.skipped for each in cases)))


def _status(is_bad: str | None, directive: str | None) -> Status:
    return "skipped" if directive else "failed" if is_bad else "passed"


def _node_case(trail: list[str], status: Status, message: str, place: str) -> Case:
    """Named as in its JUnit report."""
    return case("::".join(trail), status, message, place, is_file=len(trail) == 1 and is_script(trail[0]))


def _node_tap(text: str) -> Iterator[Case]:
    trail: list[str] = []
    for found, rest in headed_by(rf"^((?:    )*)(?:# Subtest: (.*)|{_RESULT})", text):
        name = re.sub(r"\\([#\\])", r"\1", found[2] or found[4] or "")
        trail[len(found[1]) // 4 :] = [name]
        if found[2] is None and not first(rf"^{found[1]}  type: '(suite)'", rest):
            error = first(r"^ +error: (?:\|-)?((?s:.*?))\n +code:", rest[:20_000])
            place = place_in(rest.partition("stack: ")[2]) or place_in(rest) if found[3] else ""
            yield _node_case(trail, _status(found[3], found[5]), " ".join(error.split()), place)


def _node_spec(text: str, failures: str, *, has_suites: bool) -> Iterator[Case]:
    details: dict[str, list[str]] = {}
    for found, trace in headed_by(_SPEC_LINE, failures):
        details.setdefault(found[3], []).append(trace.partition("\ntest at ")[0])
    trail: list[str] = []
    for found, rest in headed_by(_SPEC_LINE, text):
        depth, mark, name = len(found[1]) // 2, found[2], found[3]
        is_parent = trail[depth : depth + 1] == [name]
        del trail[depth:]
        if not (found[4] or found[5]) and mark == "▶":
            trail.append(name)
        # A suite ends just as a test with subtests does, and only the test is counted.
        elif mark != "▶" and not (is_parent and has_suites) and name != "failing tests:":
            status = "skipped" if found[5] else STATUSES.get(mark, "failed")
            trace = (details.get(name) or [rest]).pop(0) if status == "failed" else ""
            yield _node_case([*trail, name], status, message_in(trace), place_in(trace))


def _mocha_tap(text: str) -> Iterator[Case]:
    for found, rest in headed_by(f"^{_RESULT}", text):
        trace = rest if found[1] else ""
        # The message comes twice: alone, then at the head of the stack.
        message = message_in(first(r"^  (\w*Error\b(?s:.*))", trace) or trace)
        yield case(found[2], _status(found[1], found[3]), message, place_in(trace))


def _tape(text: str, counts: Counts) -> Tally:
    """It counts assertions, whose names tell little, and counts a skipped one as passed too."""
    failures = [
        case(
            f"{test[1]}: {found[2]}",
            "failed",
            message_in(trace.partition("at:")[0]).strip("- "),
            place_in(trace),
        )
        for test, results in headed_by(r"^# (.*)", text)
        for found, trace in headed_by(f"^{_RESULT}", results)
        if found[1] and not found[3]
    ]
    return tally(failures, less(counts, Counts(passed=counts.skipped)))
