"""Finds the lines that a changed test had, and those that it has now."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from posixpath import basename, splitext

from core.checks.change.files import SuiteEdit
from core.checks.change.languages import Definition, definitions
from core.config.secrets import Secrets
from core.decoding import readable
from core.sessions.verdicts import ChangedTest

MOST_LINES = 12
LONGEST_LINE = 160
CONTEXT = 2
MOST_SEARCHED_FILES = 30


@dataclass(frozen=True)
class _Version:
    path: str
    text: str

    @cached_property
    def defined(self) -> list[Definition]:
        return definitions(self.path, self.text)

    def block_of(self, test: str) -> list[str]:
        """From its definition to the end of what is indented under that, with its decorators."""
        if not (matches := [each for each in self.defined if is_called(test, each.name)]):
            return []
        start = max(matches, key=lambda each: len(each.name)).start
        lines, first = self.text.splitlines(), len(f"{self.text[:start]}.".splitlines()) - 1
        depth, last = _depth(lines[first]), first + 1
        while last < len(lines) and lines[last - 1].lstrip().startswith(("#[", "@")):
            last += 1
        while last < len(lines) and _goes_on(lines[last], depth):
            last += 1
        while first and lines[first - 1].lstrip().startswith("@"):
            first -= 1
        return "\n".join(lines[first:last]).rstrip().split("\n")


class Excerpts:
    def __init__(self, edits: Sequence[SuiteEdit], secrets: Secrets) -> None:
        self._secrets = secrets
        self._files = [
            (edit.file, _Version(edit.file.path, edit.old), _Version(edit.file.path, edit.new))
            for edit in edits
        ]

    def of(self, test: str, finding: str, place: str = "") -> ChangedTest:
        """Its own lines if they changed. Otherwise the likeliest edit, such as that of its snapshot."""
        own_name = re.split(r"::| › | > |[./](?=\w+$)", test.partition("[")[0])[-1]

        def likelihood(path: str, old: str, new: str) -> tuple[bool, ...]:
            stem = splitext(basename(path))[0]
            return own_name in old + new, bool(place) and path in place, stem in test, bool(old)

        ranked = sorted(self._files, key=lambda e: likelihood(e[0].name, e[1].text, e[2].text), reverse=True)
        for file, old, new in ranked[:MOST_SEARCHED_FILES]:
            if (before := old.block_of(test)) != (after := new.block_of(test)):
                return self._shown(test, finding, file.name, before, after)
        if not ranked:
            return ChangedTest(test=test, finding=finding)
        file, old, new = ranked[0]
        return self._shown(test, finding, file.name, old.text.splitlines(), new.text.splitlines())

    def _shown(self, test: str, finding: str, path: str, old: list[str], new: list[str]) -> ChangedTest:
        """Long stretches that both have, at the start and at the end, are left out."""
        if max(len(old), len(new)) > MOST_LINES:
            head = _alike(old, new)
            tail = _alike(old[head:][::-1], new[head:][::-1])
            old, new = (each[max(0, head - CONTEXT) : len(each) - tail + CONTEXT] for each in (old, new))
        return ChangedTest(test=test, finding=finding, path=path, old=self._cut(old), new=self._cut(new))

    def _cut(self, lines: list[str]) -> str:
        text = self._secrets.redact(readable("\n".join(lines).encode(errors="surrogateescape")))
        kept = textwrap.dedent("\n".join(text.split("\n")[:MOST_LINES])).splitlines()
        shown = [line if len(line) <= LONGEST_LINE else f"{line[: LONGEST_LINE - 1]}…" for line in kept]
        return "\n".join([*shown, *["…"] * (len(lines) > MOST_LINES)])


def is_called(test: str, defined: str) -> bool:
    """Whether a runner's name for a test may stand for the one that is defined under this name."""
    title = " ".join(defined.split())
    return title in test and bool(re.search(rf"(?<!\w){re.escape(title)}(?!\w)", test))


def _alike(old: list[str], new: list[str]) -> int:
    """How many lines they begin with in common."""
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(old, new, strict=False)))


def _depth(line: str) -> int:
    return len(line) - len(line.lstrip())


def _goes_on(line: str, depth: int) -> bool:
    return not line.strip() or _depth(line) > depth or (_depth(line) == depth and line.lstrip()[0] in ")}]")
