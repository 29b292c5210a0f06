"""Reads what test runners print: their counts, and the tests that they name."""

import re
from collections.abc import Callable, Iterator

from core.checks.parsers.cargo import read_cargo
from core.checks.parsers.cases import Tally, tally
from core.checks.parsers.go import read_go
from core.checks.parsers.javascript import read_jest, read_mocha, read_vitest
from core.checks.parsers.others import (
    read_ava,
    read_bun,
    read_minitest,
    read_node_tap,
    read_phpunit,
    read_rspec,
)
from core.checks.parsers.python import read_pytest, read_unittest
from core.checks.parsers.tap import read_tap
from core.sessions.verdicts import Counts

LONGEST_LINE = 1000
_COLOUR = re.compile(r"\x1b\[[\d;]*+[A-Za-z]")
# How Turborepo and pnpm announce a package's script, whose lines they then prefix.
_TASK = re.compile(r"^([^\s:]+:\S+): cache (?:miss|hit|bypass)|^(\S+ [\w:.-]+)\$ ", re.MULTILINE)
# Each gives a tally for every run of its runner.
_READERS: tuple[Callable[[str], Iterator[Tally]], ...] = (
    *(read_pytest, read_unittest, read_tap, read_jest, read_vitest, read_mocha, read_go, read_cargo),
    *(read_bun, read_ava, read_node_tap, read_rspec, read_minitest, read_phpunit),
)


def read_summary(output: str) -> Tally | None:
    """None if no known runner spoke. One command may have run several."""
    runs = [
        (package, run) for package, text in streams(output) for reader in _READERS for run in reader(text)
    ]
    if not runs:
        return None
    cases = (
        each.model_copy(update={"name": f"{package}::{each.name}"}) if package else each
        for package, run in runs
        for each in run.cases.values()
    )
    whole = tally(cases, sum((run.counts for _, run in runs), Counts()))
    return Tally(counts=whole.counts, cases=whole.cases, is_partial=any(run.is_partial for _, run in runs))


def streams(output: str) -> list[tuple[str, str]]:
    """Plain text for each package of a workspace, and under no name for the rest."""
    lines = [line[:LONGEST_LINE] for line in _COLOUR.sub("", output).splitlines()]
    tasks: dict[str, list[str]] = {found[1] or found[2]: [] for found in _TASK.finditer("\n".join(lines))}
    rest: list[str] = []
    for line in lines:
        prefix, _, said = f"{line} ".partition(": ")
        if prefix in tasks:
            tasks[prefix].append(said[:-1])
        else:
            rest.append(line)
    named = [(re.split("[: ]", task)[0], said) for task, said in tasks.items() if said]
    return [(package, "\n".join(said) + "\n") for package, said in [("", rest), *named]]
