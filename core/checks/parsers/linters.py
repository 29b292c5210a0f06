"""Reads what a linter, type checker or formatter found from its output."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass

from core.sessions.verdicts import Failure
from core.text import headline

MOST_FINDINGS = 10_000
LONGEST_LINE = 1000
LONGEST_MESSAGE = 300
WARNING = "warning: "
"""Starts the message of a finding that the tool only warns of."""
UNFORMATTED = "Not formatted as {} would."

_PATH = r"(?P<path>[^\s:][^:]{0,299}?)"
_PLACE = r":(?P<line>\d{1,7})(?::\d{1,7})?"
_LEVEL = r"(?:(?P<level>error|warning|note|information)(?:: | (?=TS\d)))?"
_FILE = re.compile(r"[^:]*\.\w{1,12}|(?=.*[A-Za-z])[\w./@-]+")
_FOREIGN = re.compile(r"^/|(?:^|/)site-packages/")
# What setup, a build or the tests beside it wrote into the checkout.
_MADE = re.compile(
    r"(?:^|/)(?:\.venv|node_modules|\.nyc_output|\.next|\.\w+_cache|lcov-report|htmlcov)/|(?:^|/)\.threadsmith-"
    r"|(?:^|/)coverage/(?:tmp/|coverage-[\w-]+\.json$|(?:block-navigation|prettify|sorter)\.js$|.*\.(?:html|css)$)"
)
_ASIDES = ("note", "information", "notice")


@dataclass(frozen=True)
class _Shape:
    """One kind of line that names a file."""

    pattern: str
    formatter: str = ""
    is_absolute: bool = False
    """The tool prints whole paths, from which the checkout's own has been cut."""


_SHAPES = (
    _Shape(rf"Would reformat: {_PATH}", "ruff"),
    _Shape(rf"{_PATH}(?::cell \d+)?{_PLACE}: unformatted: .*", "ruff"),
    _Shape(rf"would reformat {_PATH}", "black", is_absolute=True),
    _Shape(rf"ERROR: {_PATH} Imports are incorrectly sorted.*", "isort", is_absolute=True),
    _Shape(r"\[warn\] (?!Code style|Ignored )(?P<path>[^:]{1,300}\.\w{1,12}|\S{1,300})", "prettier"),
    _Shape(rf"::error title=format,file={_PATH},line=.*", "biome", is_absolute=True),
    _Shape(rf"Diff in {_PATH}(?::| at line )\d+:", "rustfmt", is_absolute=True),
    _Shape(rf"{_PATH}: not formatted by gofmt", "gofmt"),
    # Files that a formatter can't parse.
    _Shape(rf"\[error\] {_PATH}: (?P<text>\w*Error: .*)"),
    _Shape(rf"error: cannot format {_PATH}: (?P<text>.*)", is_absolute=True),
    _Shape(rf"error: (?P<text>cannot parse): {_PATH}{_PLACE}", is_absolute=True),
    _Shape(rf"error: Failed to parse {_PATH}{_PLACE}: (?P<text>.*)"),
    # GitHub's annotations, as Biome writes them.
    _Shape(
        rf"::(?P<level>\w+) title=(?P<rule>[^,]{{1,200}}),file={_PATH},"
        rf"line=(?P<line>\d{{1,7}})[\w,=]*::(?P<text>.*)",
        is_absolute=True,
    ),
    # tsc, then Pyright and Standard.
    _Shape(rf"{_PATH}\((?P<line>\d{{1,7}}),\d{{1,7}}\): {_LEVEL}(?P<text>.+)"),
    _Shape(rf"  {_PATH}{_PLACE}(?::| -) {_LEVEL}(?P<text>.+)", is_absolute=True),
    # Most others: ruff, flake8, mypy, Pylint, go vet, Clippy.
    _Shape(rf"(?:vet: )?{_PATH}(?::cell \d+)?{_PLACE}(?::\d+:\d+)?(?::| -) {_LEVEL}(?P<text>.+)"),
    _Shape(r"(?P<path>[^\s:]{1,300}\.pyi?): error: (?P<text>.+)"),
)
_PATTERNS = [(re.compile(shape.pattern), shape) for shape in _SHAPES]
# Ruff and Clippy, unless told to be concise, point to the place in the line below the message.
_POINTER = re.compile(r" +--> (\S.*)")
_TITLE = re.compile(r"(?:(error: |warning: )|error\[\w+\]: )?((?:[A-Z]+\d+ |[\w-]+: |(?<=: ))\S.*)")
# ESLint and XO name a file, and list its findings below.
_HEADING = re.compile(rf"(?P<indent>  )?{_PATH}(?::\d+:\d+)?")
_LISTED = re.compile(
    r" +(?:(?P<sign>[✖⚠×‼]) +)?(?P<line>\d{1,7}):\d+ +(?:(?P<level>error|warning) +)?(?P<text>\S.*)"
)


def read_findings(output: str, cwd: str) -> tuple[Failure, ...] | None:
    """None if none can be read, or too many. Empty if all are in files that aren't the project's own."""
    findings: list[Failure] = []
    seen, is_understood = set(), False
    for finding in _findings(output, cwd):
        if _FOREIGN.search(finding.test):
            continue
        is_understood = True
        # Some formatters name a file once for each place in it.
        if not (_MADE.search(finding.test) or (not finding.place and finding in seen)):
            seen.add(finding)
            findings.append(finding)
        if len(findings) > MOST_FINDINGS:
            return None
    return tuple(findings) if is_understood else None


def _findings(output: str, cwd: str) -> Iterator[Failure]:
    heading = previous = ""
    for whole in output.splitlines():
        line = whole[:LONGEST_LINE].rstrip()
        if (pointed := _POINTER.fullmatch(line)) and (title := _TITLE.fullmatch(previous)):
            line = f"{pointed[1]}: {title[1] or ''}{title[2]}"
        previous = line
        if listed := _LISTED.fullmatch(line):
            level = "warning" if listed["sign"] in ("⚠", "‼") else listed["level"]
            if heading:
                yield _finding(heading, listed["line"], level, listed["text"])
        elif shaped := _shaped(line):
            parts, shape = shaped
            path = _from_top(parts["path"], cwd, is_absolute=shape.is_absolute)
            if shape.formatter:
                yield Failure(test=path, message=UNFORMATTED.format(shape.formatter))
            elif parts.get("level") not in _ASIDES:
                text = f"{parts.get('rule', '')} {parts['text']}"
                yield _finding(path, parts.get("line"), parts.get("level"), text)
        elif (named := _HEADING.fullmatch(line)) and _FILE.fullmatch(named["path"]):
            heading = _from_top(named["path"], cwd, is_absolute=not named["indent"])


def _shaped(line: str) -> tuple[dict[str, str], _Shape] | None:
    for pattern, shape in _PATTERNS:
        if (found := pattern.fullmatch(line)) and _FILE.fullmatch(found["path"]):
            return found.groupdict(""), shape
    return None


def _finding(path: str, line: str | None, level: str | None, text: str) -> Failure:
    # Ruff marks what it could fix, which depends on the lines around.
    message = WARNING * (level == "warning") + text.replace(" [*] ", " ", 1).strip()
    return Failure(
        test=path, place=f"{path}:{line}" if line else "", message=headline(message, LONGEST_MESSAGE)
    )


def _from_top(path: str, cwd: str, *, is_absolute: bool) -> str:
    is_from_top = is_absolute and path.startswith(f"{cwd}/")
    return posixpath.normpath(path if is_from_top else posixpath.join(cwd, path))
