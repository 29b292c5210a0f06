"""Reads the totals of Bun, AVA, node-tap, RSpec, Minitest and PHPUnit, and what tests they name."""

import re
from collections.abc import Iterator

from core.checks.parsers.cases import NO_TESTS, Tally, case, place_in, tally
from core.checks.parsers.lines import STATUSES, add_up, counted, ended_by, first, headed_by, lines
from core.sessions.verdicts import Counts


def read_bun(text: str) -> Iterator[Tally]:
    for run, totals in ended_by(r"^ +\d+ pass\n(?: +\d+ .*\n){0,9}Ran \d+ tests? across ", text):
        # After a long run it lists the skipped and the failed tests again.
        progress = re.split(r"(?m)^\d+ tests? (?:skipped|todo|failed):$", run)[0]
        cases = [
            case(
                f"{file[1]}::{found[2]}",
                STATUSES[found[1]],
                *(_bun_error(said) if found[1] == "fail" else ()),
            )
            for file, tests in headed_by(r"^(?:::group::)?(\S+\.[cm]?[jt]sx?):$", progress)
            for said, found in ended_by(r"^\((pass|fail|skip|todo)\) (.*?)(?: \[[\d.]+m?s\])?$", tests)
        ]
        # An error outside any test is among its failures already.
        yield tally(cases, counted(re.sub(r"\d+ errors?", "", totals[0])))


def _bun_error(said: str) -> tuple[str, str]:
    return first(r"^(\w*[eE]rror: .*)", said), place_in(first(r"^( +at (?s:.*))", said))


def read_ava(text: str) -> Iterator[Tally]:
    totals = r"(?:^  \d+ (?:tests? (?:passed|failed|skipped|todo)|known failures?)$\n?)+"
    for run, found in ended_by(totals, text):
        failed = [case(each[1], "failed") for each in lines(r"^  ✘ \[fail\]: (.*)", run)]
        counts = counted(found[0])
        # Once a test has failed, the totals leave out those that passed.
        passed = counts.passed or len(lines(r"^  ✔ (?!\[expected fail\])", run))
        yield tally(failed, counts.model_copy(update={"passed": passed}))


def read_node_tap(text: str) -> Iterator[Tally]:
    for found in lines(r"^# \{ total: \d+.*\}$", text):
        yield Tally(counts=_labelled(found[0]))


def read_rspec(text: str) -> Iterator[Tally]:
    for totals, after in headed_by(r"^(\d{1,9}) examples?, \d+ failures?.*", text):
        counts = counted(totals[0])
        failed = [
            case(found[2], "failed", place=found[1].strip("'").partition("[")[0].removeprefix("./"))
            for found in lines(r"^rspec (\S+) # (.*)", after)
        ]
        yield tally(failed, _with_the_rest(int(totals[1]), counts))


def read_minitest(text: str) -> Iterator[Tally]:
    for run, totals in ended_by(r"^(\d{1,9}) runs, \d+ assertions, \d+ failures, .*", text):
        failed = [
            case(found[1], "failed", said.strip().partition("\n\n")[0], place_in(found[2] or said))
            for found, said in headed_by(r"^(?: +\d+\) )?(?:Failure|Error):\n(.+?)(?: \[(.*)\])?:$", run)
        ]
        listed = lines(r"^(\S.*#.*) = [\d.]+ s = ([.S])$", run)
        others = [case(found[1], "passed" if found[2] == "." else "skipped") for found in listed]
        yield tally(failed + others, _with_the_rest(int(totals[1]), counted(totals[0])))


def read_phpunit(text: str) -> Iterator[Tally]:
    if lines(r"^No tests executed!", text):
        yield NO_TESTS
    for run, totals in ended_by(r"^OK \((\d{1,9}) tests?, .*|^Tests: (\d{1,9}), Assertions: .*", text):
        failed = [
            case(found[1], "failed", said.strip().partition("\n\n")[0], place_in(said))
            for kind, listed in headed_by(r"^There (?:was|were) \d+ (.*):$", run)
            if kind[1] in STATUSES and STATUSES[kind[1]] == "failed"
            for found, said in headed_by(r"^\d+\) (\S+::\w+(?: with data set (?:#\d+|\".*?\"))?).*", listed)
        ]
        yield tally(failed, _with_the_rest(int(totals[1] or totals[2]), _labelled(totals[0])))


def _labelled(totals: str) -> Counts:
    return add_up((number, word) for word, number in re.findall(r"(\w+): (\d{1,9})", totals))


def _with_the_rest(total: int, counts: Counts) -> Counts:
    """For totals that don't say how many passed."""
    return counts + Counts(passed=max(0, total - counts.total))
