"""Finds the lines that a changed test had, and those that it has now."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from posixpath import basename, splitext

from core.checks.change.files import SuiteEdit
from core.checks.change.languages import DefinedTest, definitions, is_called
from core.config.secrets import Secrets
from core.decoding import readable
from core.sessions.verdicts import ChangedTest
from core.text import common_start

MOST_LINES = 12
LONGEST_LINE = 160
CONTEXT = 2
MOST_SEARCHED_FILES = 30


@dataclass(frozen=True)
class _Version:
    path: str
    text: str

    @cached_property
    def defined(self) -> list[DefinedTest]:
        return definitions(self.path, self.text)

    def called(self, test: str) -> list[DefinedTest]:
        """Several tests of a file may have one title."""
        matches = [each for each in self.defined if is_called(test, each.name)]
        longest = max((len(each.name) for each in matches), default=0)
        return [each for each in matches if len(each.name) == longest]


def _edited(old: list[DefinedTest], new: list[DefinedTest], line: int) -> tuple[list[str], list[str]]:
    """Of tests with one title, the one that failed at this line, or else one that differs."""
    if len(old) != len(new):
        kept = {each.lines for each in old} & {each.lines for each in new}
        gone, came = ([list(each.lines) for each in side if each.lines not in kept] for side in (old, new))
        # In Python, a second test of the name hides the first.
        hidden = [list(each.lines) for each in old]
        return next(iter(gone or hidden), []), next(iter(came), [])
    pairs = [(one, other) for one, other in zip(old, new, strict=True) if one.lines != other.lines]
    pairs.sort(key=lambda pair: not 0 <= line - pair[0].start < len(pair[0].lines))
    return (list(pairs[0][0].lines), list(pairs[0][1].lines)) if pairs else ([], [])


def without_repeats(tests: Iterable[ChangedTest]) -> tuple[ChangedTest, ...]:
    """One edit, as to a fixture, may account for many tests. It is shown with the first."""
    seen, kept = set(), []
    for test in tests:
        edit = (test.path, test.old, test.new)
        kept.append(test.model_copy(update={"old": "", "new": ""}) if edit in seen else test)
        seen.add(edit)
    return tuple(kept)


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
            return own_name in old + new, path in place, stem in test, bool(old)

        ranked = sorted(self._files, key=lambda e: likelihood(e[0].name, e[1].text, e[2].text), reverse=True)
        for file, old, new in ranked[:MOST_SEARCHED_FILES]:
            at = re.search(rf"{re.escape(basename(file.name))}:(\d{{1,7}})", place)
            before, after = _edited(old.called(test), new.called(test), int(at[1]) if at else 0)
            if before != after:
                return self._shown(test, finding, file.name, before, after)
        if not ranked:
            return ChangedTest(test=test, finding=finding)
        file, old, new = ranked[0]
        return self._shown(test, finding, file.name, old.text.splitlines(), new.text.splitlines())

    def _shown(self, test: str, finding: str, path: str, old: list[str], new: list[str]) -> ChangedTest:
        """Long stretches that both have, at the start and at the end, are left out."""
        if max(len(old), len(new)) > MOST_LINES:
            head = common_start(old, new)
            tail = common_start(old[head:][::-1], new[head:][::-1])
            old, new = (each[max(0, head - CONTEXT) : len(each) - tail + CONTEXT] for each in (old, new))
        return ChangedTest(test=test, finding=finding, path=path, old=self._cut(old), new=self._cut(new))

    def _cut(self, lines: list[str]) -> str:
        text = self._secrets.redact(readable("\n".join(lines).encode(errors="surrogateescape"))).strip("\n")
        kept = textwrap.dedent("\n".join(text.split("\n")[:MOST_LINES])).splitlines()
        shown = [line if len(line) <= LONGEST_LINE else f"{line[: LONGEST_LINE - 1]}…" for line in kept]
        return "\n".join([*shown, *["…"] * (len(lines) > MOST_LINES)])
