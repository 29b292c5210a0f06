"""Reads the output of `go test`."""

import re
from collections.abc import Iterator

from core.checks.parsers.cases import Case, Tally, case, place_in, tally
from core.checks.parsers.lines import STATUSES, ended_by, first, headed_by, lines

_EVENT = r"^(?: *--- (PASS|FAIL|SKIP):|=== (?:RUN|CONT|NAME|PAUSE)) +(\S+).*"


def read_go(text: str) -> Iterator[Tally]:
    packages = list(ended_by(r"^(ok  |FAIL|\?   )\t(\S+)(.*)", text))
    # The compiler speaks before any package's tests do.
    complaints = {found[1]: found[2] for found in lines(r"^# (\S+).*\n(?:#.*\n)?(\S+:\d+:.*)", text)}
    cases: list[Case] = []
    has_run = False
    for said, package in packages:
        named = list(_tests(package[2], said))
        has_run |= bool(named) or (package[1] == "ok  " and "no tests" not in package[3])
        if package[1] == "FAIL" and not any(each.counts.failed for each in named):
            # It may be a package that this one imports which doesn't compile.
            other = next(iter(complaints.values()), "") if " failed]" in package[3] else ""
            cause = complaints.get(package[2]) or other or first(r"^((?:panic|fatal error): .*)", said)
            place = place_in(cause) or place_in(said)
            named.append(case(package[2], "failed", cause or package[3], place, is_file=True))
        cases += named
    if packages and (lines(r"^=== RUN ", text) or not has_run):
        yield tally(cases)
    elif cases:
        # Without -v, the tests that pass are neither named nor counted.
        told = tally(cases)
        yield Tally(counts=told.counts, cases=told.cases, is_partial=True)


def _tests(package: str, said: str) -> Iterator[Case]:
    """With -v a test's messages come before its result, and without it after."""
    events = list(headed_by(_EVENT, said))
    logs: dict[str, list[str]] = {}
    for found, rest in events:
        logs.setdefault(found[2], []).append(rest)
    for found, _ in events:
        if found[1]:
            log = "".join(logs.pop(found[2], [])) if found[1] == "FAIL" else ""
            yield case(f"{package}::{found[2]}", STATUSES[found[1].lower()], *_complaint(log))


def _complaint(log: str) -> tuple[str, str]:
    if panic := re.search(r"^panic: .*", log, re.MULTILINE):
        return panic[0], place_in(log[panic.end() :])
    # The last, because t.Log looks the same as t.Fatal.
    said = lines(r"^( +)(\S+\.go:\d+): ?(.*(?:\n\1[ \t].*)*)", log)
    return (" ".join(said[-1][3].split()), said[-1][2]) if said else ("", "")
