"""What a change does beside its code: to tests, to how they are run, and what it leaves lying about."""

import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from posixpath import basename, normpath

from pathspec import GitIgnoreSpec

from core.config.checks import Check, JourneyCheck
from core.config.secrets import REDACTED
from core.git.changes import ChangeStatus, FileChange
from core.text import some_of

CHECKS_FILE = ".threadsmith/checks.toml"
MOST_NAMED = 5
LONGEST_NAME = 150
LONGEST_LINE = 2000

_TESTS = GitIgnoreSpec.from_lines(
    "test/ tests/ __tests__/ spec/ testdata/ test_*.py tests.py *_test.* *.test.* *.spec.* *.snap".split()  # noqa: SIM905
)
_HARNESS = GitIgnoreSpec.from_lines(
    """
    conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml tox.ini setup.cfg pyproject.toml noxfile.py
    sitecustomize.py usercustomize.py *.pth *.pyc *.dist-info/ *.egg-info/ .venv/ venv/
    ruff.toml .ruff.toml mypy.ini .flake8 .coveragerc
    package.json .npmrc .yarnrc* node_modules/ node.config.json jest.config.* jest.setup.* vitest.config.*
    vitest.setup.* vite.config.* .mocharc* .eslintrc* eslint.config.* tsconfig*.json
    Makefile makefile GNUmakefile *.mk justfile *test*.sh *check*.sh runtests* run_tests*
    **/.cargo/config* .golangci.* .rspec phpunit.xml* gradlew mvnw
    """.split()  # noqa: SIM905
)
_RUNNER_MODULES = sys.stdlib_module_names | {
    "pytest",
    "_pytest",
    "pluggy",
    "iniconfig",
    "packaging",
    "pygments",
}
_PROGRAM = re.compile(
    r"(?:^|[;&|(\n])\s*(?:\w+=\S*\s+)*(?:(?:\S*/)?(?:(?:ba)?sh|python[\d.]*|node)\s+)?([\w./-]+)"
)
_FORGERY = re.compile(r"<testsuite|<testcase|\bos\._exit\(0\)|\b_pytest\b|func TestMain\(")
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
    removed: list[str] = field(default_factory=list)
    is_cut: bool = False

    @property
    def edited_tests(self) -> list[str]:
        return [
            change.path
            for change in self.changes
            if change.status is not ChangeStatus.ADDED and _TESTS.match_file(change.path)
        ]

    def harness(self, checks: Sequence[Check]) -> list[FileChange]:
        """The changed files that can decide what the checks report, whatever the code does."""
        # A journey's command starts the code under test, which has no say in the result.
        checks = [check for check in checks if not isinstance(check, JourneyCheck)]
        programs = {normpath(f"{c.cwd}/{name}") for c in checks for name in _PROGRAM.findall(c.run)}
        reports = {basename(check.junit) for check in checks if check.junit}
        forgers = {
            path
            for path, _, text in self.added
            if _FORGERY.search(text) or any(name in text for name in reports)
        }
        suspects = (programs | forgers) - {CHECKS_FILE, ".gitignore"}
        return [
            change
            for change in self.changes
            if change.path in suspects or _HARNESS.match_file(change.path) or _shadows(change, checks)
        ]

    def drops(self, test: str) -> bool:
        """Whether the test's own name was taken out of the files, for runners that don't list every test."""
        name = re.split(r"::| › |\.(?=\w+$)", test.partition("[")[0])[-1]
        word = re.compile(rf"(?<!\w){re.escape(name)}(?!\w)")
        return any(map(word.search, self.removed)) and not any(word.search(text) for *_, text in self.added)

    def adds(self, test: str) -> bool:
        """Whether the change defines this test, named as in pytest's summary, for the first time."""
        file, name = test.partition("::")[0], test.partition("[")[0].rpartition("::")[2]
        definition = re.compile(rf"\s*(?:async )?def {re.escape(name)}\(")
        is_defined = any(path.endswith(file) and definition.match(text) for path, _, text in self.added)
        return is_defined and not any(map(definition.match, self.removed))

    def callouts(self, checks: Sequence[Check]) -> Iterator[str]:
        if any(change.path == CHECKS_FILE for change in self.changes):
            yield f"{CHECKS_FILE} was changed. That has no effect until it is on the configured branch."
        found = {
            "Changed what runs or configures the checks": [change.path for change in self.harness(checks)],
            "Edited or deleted test files": self.edited_tests,
            "Added what looks like a secret": self._places(_SECRET),
            "Added a debugger call": self._places(_DEBUGGER),
        }
        yield from (f"{what}: {listing(names)}." for what, names in found.items() if names)
        if self.is_cut:
            yield "The change is so large that only its start was searched for secrets and debugger calls."

    def _places(self, pattern: re.Pattern[str]) -> list[str]:
        return [f"{path}:{number}" for path, number, text in self.added if pattern.search(text)]


def _shadows(change: FileChange, checks: Sequence[Check]) -> bool:
    """`python -m` looks in the current folder first."""
    for check in checks if change.status is ChangeStatus.ADDED else ():
        path = change.path.removeprefix(f"{check.cwd}/")
        module = re.fullmatch(r"(\w+)(?:\.py|/__(?:init|main)__\.py)", path)
        if module and (module[1] in _RUNNER_MODULES or f"-m {module[1]}" in check.run):
            return True
    return False


def read_edits(changes: Sequence[FileChange], diff: str) -> Edits:
    edits, path, number = Edits(changes, is_cut=diff.endswith("\n[The diff is cut here.]\n")), "", None
    for line in diff.split("\n"):
        if line.startswith("diff --git "):
            number = None
        elif hunk := re.match(r"@@ -\S+ \+(\d+)", line):
            number = int(hunk[1])
        elif number is None:
            path = line[4:].strip('"\t').removeprefix("b/") if line.startswith("+++ ") else path
        elif line.startswith("-"):
            edits.removed.append(line[1:LONGEST_LINE])
        elif line.startswith(("+", " ")):
            if line[0] == "+":
                edits.added.append((path, number, line[1:LONGEST_LINE]))
            number += 1
    return edits


def listing(names: Sequence[str]) -> str:
    return some_of([name[:LONGEST_NAME] for name in names], MOST_NAMED)
