"""Finds the lines that a changed test had, and those that it has now."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from posixpath import basename, splitext

from core.checks.change.files import SuiteEdit
from core.checks.change.languages import Definition, definitions, is_called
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
        matches = [each for each in self.defined if is_called(test, each.name)]
        # Of two with one name, the later hides the earlier.
        return list(max(reversed(matches), key=lambda each: len(each.name)).lines) if matches else []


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


def _alike(old: list[str], new: list[str]) -> int:
    """How many lines they begin with in common."""
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(old, new, strict=False)))
