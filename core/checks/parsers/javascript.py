"""Reads the output of Jest and Vitest, and Mocha's reporters for people."""

import re
from collections.abc import Iterator

from core.checks.parsers.cases import NO_TESTS, Case, Tally, case, place_in, tally
from core.checks.parsers.lines import STATUSES, counted, ended_by, first, headed_by, lines, message_in
from core.sessions.verdicts import Counts

_VITEST_FILE = r"(?:\|[^|\n]+\| | \S+  )?\S[^>\n]*?\.\w+"


def read_jest(text: str) -> Iterator[Tally]:
    if lines(r"^No tests? (?:files )?found", text):
        yield NO_TESTS
    for run, totals in ended_by(r"^Tests: +\d.* total$", text):
        files = headed_by(
            r"^ ?(?:PASS|FAIL) +(\S.*?)(?: \(\d[^()]*\))?$", run.partition("\nSummary of all fail")[0]
        )
        cases = [each for found, said in files for each in _jest_file(found[1].removeprefix("./"), said)]
        yield _with_groups(cases, counted(totals[0]))


def _jest_file(file: str, said: str) -> Iterator[Case]:
    # A test that throws twice has two headings.
    details = {found[1]: rest for found, rest in reversed(list(headed_by(r"^  ● (?!Console$)(.+)", said)))}
    if (trace := details.pop("Test suite failed to run", None)) is not None:
        yield case(file, "failed", message_in(trace), place_in(trace), is_file=True)
    tree = list(_jest_tree(said.partition("\n\n")[0]))
    for name, mark in tree or [(name, "✕") for name in reversed(details)]:
        trace = details.get(name, "")
        yield case(f"{file}::{name}", STATUSES[mark], message_in(trace), place_in(trace))


def _jest_tree(text: str) -> Iterator[tuple[str, str]]:
    """The names and marks that --verbose lists."""
    trail: list[str] = []
    for found in lines(r"^((?:  )+)(?:([✓✕√×]|○(?= skipped)|✎) (?:(?<=[○✎] )\w+ )?)?(.*)", text):
        del trail[len(found[1]) // 2 - 1 :]
        if found[2]:
            yield " › ".join([*trail, re.sub(r" \([\d.]+ ?m?s\)$", "", found[3])]), found[2]
        else:
            trail.append(found[3])


def read_vitest(text: str) -> Iterator[Tally]:
    for run, totals in ended_by(r"^ +Tests +(?:\d.*\)|no tests)$", text):
        progress, _, details = run.partition("⎯ Failed ")
        groups, _, tests = f"⎯ Failed {details}".partition("⎯ Failed Tests ")
        failed = {each.name: each for each in _vitest_failures(tests, is_file=False)}
        listed = [
            case(f"{found[2]}::{found[3]}", STATUSES[found[1]])
            for found in lines(
                rf"^ ([✓×↓□]) ({_VITEST_FILE})(?::\d+:\d+)? > (.*?)"
                r"(?: \d+ms)?(?: \((?:retry|repeat) x\d+\))*(?: \d+ MB heap used)?$",
                progress,
            )
        ]
        cases = [failed.get(each.name, each) if each.counts.failed else each for each in listed]
        cases = [*(cases or failed.values()), *_vitest_failures(groups, is_file=True)]
        yield _with_groups(cases, counted(totals[0]))


def _vitest_failures(text: str, *, is_file: bool) -> Iterator[Case]:
    trace = ""
    headings = headed_by(rf"^ FAIL  ({_VITEST_FILE})(?: > (.*)| \[ .* \])$", text)
    # Backwards, because tests that fail alike share the last one's text.
    for found, rest in reversed(list(headings)):
        trace = rest.strip() or trace
        name = "::".join(filter(None, found.groups()))
        yield case(name, "failed", message_in(trace), place_in(trace), is_file=is_file)


def _with_groups(cases: list[Case], counts: Counts) -> Tally:
    """These runners don't count a file or a group that failed as a whole among their tests."""
    return tally(cases, counts + Counts(failed=sum(each.is_file for each in cases)))


def read_mocha(text: str) -> Iterator[Tally]:
    runs = list(ended_by(r"^  \d+ passing\b.*(?:\n  \d+ (?:pending|failing)$)*", text))
    # A run's failures follow its totals.
    afters = [*(run for run, _ in runs[1:]), text[runs[-1][1].end() :]] if runs else []
    for (run, totals), after in zip(runs, afters, strict=True):
        counts = counted(totals[0])
        failures = [
            case(found[1], "failed", message_in(trace), place_in(trace))
            for found, trace in headed_by(r"^  \d+\) ((?:.*\n {7}){0,20}?.*):$", after)
        ]
        yield tally([*_mocha_tree(run), *failures[: counts.failed]], counts)


def _mocha_tree(text: str) -> Iterator[Case]:
    """The spec reporter's tests that didn't fail. What tests print is mixed in with the suites' titles."""
    trail: list[str] = []
    titles: dict[int, str] = {}
    text = re.sub(r"(?m)^(?:\S.*)?[{\[]\n(?: .*\n){0,200}?[}\]].*\n", "", text)
    for found in lines(r"(^\n)?^((?:  )+)(?:([✓✔√-]|\d+\)) )?(\S.*)", text):
        depth, mark, words = len(found[2]) // 2 - 1, found[3], found[4]
        if not mark:
            # An outermost suite follows an empty line, or the tests that are in no suite.
            if (depth or found[1] or not trail) and not re.search(r"^at .*:\d+\)?$|^at .*\(.*\)$", words):
                titles[depth] = words
            continue
        kept = depth
        while kept - 1 in titles:
            kept -= 1
        trail, titles = [*trail[:kept], *(titles[level] for level in range(kept, depth))], {}
        if mark in STATUSES:
            yield case(" ".join([*trail, first(r"(.*?)(?: \(\d+ms\))?$", words)]), STATUSES[mark])
