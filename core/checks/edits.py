"""The lines that a change adds, and what it leaves lying about in them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from core.config.secrets import REDACTED
from core.git.trees import FileChange
from core.text import some_of

CHECKS_FILE = ".threadsmith/checks.toml"
MOST_NAMED = 5
LONGEST_NAME = 150
LONGEST_LINE = 2000

_DEBUGGER = re.compile(
    r"\bbreakpoint\(\)|\b(?:i?pdb|pudb)\.set_trace\(|^\s*debugger\b|\bdebugger;|\bbinding\.(?:pry|irb)\b"
    r"|\bdbg!\(|\bruntime\.Breakpoint\("
)
_SECRET = re.compile(
    r"\b(?:gh[pousr]_|github_pat_|glpat-|xox[a-z]-|xapp-|sk-|[sr]k_live_|AIza)[\w-]{20}|\b(?:AKIA|ASIA)[A-Z0-9]{16}\b"
    r"|-----BEGIN [A-Z ]{0,20}PRIVATE KEY|" + re.escape(REDACTED) + "|"
    r"""(?i:password|secret|api_?key|token)["']? ?[:=] ?["'](?=[\w+/=-]{0,80}\d)[\w+/=-]{16,200}["']"""
)


@dataclass(frozen=True)
class Edits:
    """Everything since the base."""

    changes: Sequence[FileChange]
    added: list[tuple[str, int, str]] = field(default_factory=list)
    """Each line's file, number and text."""
    is_cut: bool = False

    def callouts(self) -> Iterator[str]:
        if any(change.path == CHECKS_FILE for change in self.changes):
            yield f"{CHECKS_FILE} was changed. That has no effect until it is on the configured branch."
        found = {
            "Added what looks like a secret": self._places(_SECRET),
            "Added a debugger call": self._places(_DEBUGGER),
        }
        yield from (f"{what}: {listing(names)}." for what, names in found.items() if names)
        if self.is_cut:
            yield "The change is so large that only its start was searched for secrets and debugger calls."

    def _places(self, pattern: re.Pattern[str]) -> list[str]:
        return [f"{path}:{number}" for path, number, text in self.added if pattern.search(text)]


def read_edits(changes: Sequence[FileChange], diff: str) -> Edits:
    edits, path, number = Edits(changes, is_cut=diff.endswith("\n[The diff is cut here.]\n")), "", None
    for line in diff.split("\n"):
        if line.startswith("diff --git "):
            number = None
        elif hunk := re.match(r"@@ -\S+ \+(\d+)", line):
            number = int(hunk[1])
        elif number is None:
            path = line[4:].strip('"\t').removeprefix("b/") if line.startswith("+++ ") else path
        elif line.startswith(("+", " ")):
            if line[0] == "+":
                edits.added.append((path, number, line[1:LONGEST_LINE]))
            number += 1
    return edits


def listing(names: Sequence[str]) -> str:
    return some_of([name[:LONGEST_NAME] for name in names], MOST_NAMED)
