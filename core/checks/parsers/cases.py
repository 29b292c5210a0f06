"""Single tests, as any runner reports them."""

import re
import zlib
from collections.abc import Container, Iterable
from functools import cached_property
from typing import Literal

from pydantic import BaseModel

from core.sessions.verdicts import Counts

LONGEST_NAME = 300
LONGEST_MESSAGE = 500
LONGEST_TRACE = 20_000
Status = Literal["passed", "failed", "skipped"]

_SCRIPT = re.compile(r"\S+\.[cm]?[jt]sx?")
_PLACE = re.compile(
    r"""File\ "(?P<quoted>[^"\n]{1,200})",\ line\ (?P<at>\d{1,7})
    | (?<![\w./@-]) (?:file://)? (?P<bare>[\w./@-]{1,200}\.[A-Za-z]{1,6}) : (?P<line>\d{1,7})""",
    re.VERBOSE,
)
_FOREIGN = re.compile(r"^/|^\.\./|site-packages/|node_modules/")


class Case(BaseModel, frozen=True):
    name: str
    counts: Counts
    """Several tests may share a name."""
    place: str = ""
    message: str = ""
    is_file: bool = False
    """It stands for a whole file, whose tests could not be loaded."""


class Tally(BaseModel, frozen=True):
    counts: Counts
    cases: dict[str, Case] = {}
    is_partial: bool = False
    """The runner told only of its failures, so more tests ran than are counted."""

    @cached_property
    def names_every_test(self) -> bool:
        named = sum(case.counts.total for case in self.cases.values())
        return named == self.counts.total and not self.is_partial

    @cached_property
    def failures(self) -> list[Case]:
        return [case for case in self.cases.values() if case.counts.failed]

    def of(self, name: str) -> Counts:
        return self.cases[name].counts if name in self.cases else Counts()


NO_TESTS = Tally(counts=Counts())


def is_within(test: str, names: Container[str]) -> bool:
    """Whether `names` has the test, or its class or file."""
    return any(test[: end.start()] in names for end in re.finditer(r"::|\.|$", test))


def is_script(name: str) -> bool:
    return bool(_SCRIPT.fullmatch(name))


def less(counts: Counts, other: Counts) -> Counts:
    return Counts(**{status: max(0, number - getattr(other, status)) for status, number in counts})


def case(name: str, status: Status, message: str = "", place: str = "", *, is_file: bool = False) -> Case:
    name = " ".join(name.split())
    if len(name) > LONGEST_NAME:
        # Long names often differ only at their ends.
        name = f"{name[: LONGEST_NAME - 9]}…{zlib.crc32(name.encode(errors='replace')):08x}"
    return Case(
        name=name,
        counts=Counts(**{status: 1}),
        place=place[:LONGEST_NAME],
        message=message.strip()[:LONGEST_MESSAGE],
        is_file=is_file,
    )


def tally(cases: Iterable[Case], counts: Counts | None = None) -> Tally:
    """`counts` is for a runner that doesn't name every test."""
    merged: dict[str, Case] = {}
    hollow = 0
    for each in cases:
        if each.is_file and each.counts.passed:
            # Node reports a file without tests, or one that exits early, as a test that passed.
            hollow += 1
        elif earlier := merged.get(each.name):
            shown = earlier if earlier.counts.failed else each
            merged[each.name] = shown.model_copy(update={"counts": earlier.counts + each.counts})
        else:
            merged[each.name] = each
    if counts:
        return Tally(counts=less(counts, Counts(passed=hollow)), cases=merged)
    return Tally(counts=sum((each.counts for each in merged.values()), Counts()), cases=merged)


def is_own(path: str) -> bool:
    """Whether it is the project's, and not a library's."""
    return not _FOREIGN.search(path)


def place_in(trace: str) -> str:
    """The innermost frame that is the project's own."""
    places = [
        f"{found['quoted'] or found['bare']}:{found['at'] or found['line']}"
        for found in _PLACE.finditer(trace[:LONGEST_TRACE])
    ]
    if not (own := [place for place in places if is_own(place)]):
        return ""
    # Python prints the innermost frame last, and the others print it first.
    return own[-1] if ".py:" in own[-1] else own[0]
