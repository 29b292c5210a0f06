"""Reads Cobertura and LCOV reports, for the lines of changed files that didn't run."""

import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from core.checks.parsers.junit import BadReport

MOST_SOURCES = 100
_NUMBER = re.compile(r"[1-9][0-9]{0,8}")


@dataclass(frozen=True)
class Measured:
    path: str
    """As the report has it."""
    roots: Sequence[str]
    """The folders that the report says its paths start from."""
    lines: Sequence[tuple[str, str]]
    """Each one's number, and how often it ran."""


@dataclass(frozen=True)
class Checkout:
    top: str
    """As commands see it."""
    cwd: str
    has: Callable[[str], bool]
    """Whether a path from the top exists."""

    def locate(self, file: Measured, report: str, among: Collection[str]) -> str | None:
        """The file's path from the top. None if it isn't `among` those, or could be either of two files."""
        # A tool that ran in a package writes to the package's coverage folder.
        package = posixpath.dirname(posixpath.dirname(report)) or self.cwd
        readings = [
            {self._from_top(posixpath.join(self.cwd, root, file.path)) for root in file.roots},
            {self._from_top(posixpath.join(root, file.path)) for root in (self.cwd, package)},
            {self._from_top(file.path)},
        ]
        if any(map(posixpath.isabs, file.roots)):
            # They leave no doubt, and may be those of a copy that is installed elsewhere.
            del readings[1:]
        if not any(path in among for paths in readings for path in paths):
            return None
        existing = next(filter(None, (list(filter(self.has, paths)) for paths in readings)), [])
        return existing[0] if len(existing) == 1 and existing[0] in among else None

    def _from_top(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(self.top, path)).removeprefix(f"{self.top}/")


def missed_lines(
    reports: Mapping[str, bytes], checkout: Checkout, changed: Iterable[str]
) -> dict[str, tuple[int, ...]]:
    """`reports` are by their paths from the top. A line that any of them saw run has run."""
    wanted = set(changed)
    names = {posixpath.basename(path) for path in wanted}
    ran: dict[str, dict[int, bool]] = {}
    for report, content in reports.items():
        if not (files := _read(content)):
            raise BadReport("measures no file")
        for file in (each for each in files if posixpath.basename(each.path) in names):
            if path := checkout.locate(file, report, wanted):
                lines = ran.setdefault(path, {})
                for number, hits in file.lines:
                    if _NUMBER.fullmatch(number):
                        lines[int(number)] = lines.get(int(number), False) or hits != "0"
    return {path: tuple(sorted(n for n in lines if not lines[n])) for path, lines in ran.items()}


def _read(content: bytes) -> list[Measured]:
    text = content.decode("utf-8-sig", errors="replace")
    if text.lstrip().startswith("<"):
        return _cobertura(content)
    if not re.match(r"\s*(?:TN:|SF:|#|\Z)", text):
        raise BadReport("is neither Cobertura nor LCOV")
    return list(_lcov(text))


def _cobertura(content: bytes) -> list[Measured]:
    try:
        # Most tools name a document type. It is never fetched.
        root = fromstring(content)
    except DefusedXmlException:
        raise BadReport("declares entities, which aren't read") from None
    except (ParseError, LookupError, ValueError):
        raise BadReport("is not well-formed XML") from None
    if root.tag != "coverage" or root.find("packages") is None:
        raise BadReport("is neither Cobertura nor LCOV")
    roots = [(each.text or "").strip() for each in root.iterfind("sources/source")]
    if len(roots) > MOST_SOURCES:
        raise BadReport(f"has more than {MOST_SOURCES} source folders")
    return [
        Measured(
            file.get("filename", ""),
            roots,
            [(line.get("number", ""), line.get("hits", "")) for line in file.iterfind("lines/line")],
        )
        for file in root.iterfind("packages/package/classes/class")
    ]


def _lcov(text: str) -> Iterator[Measured]:
    for record in re.split(r"(?m)^SF:", text)[1:]:
        if "\nend_of_record" not in record:
            raise BadReport("ends in the middle of a file")
        path = record.partition("\n")[0].strip().removeprefix("file://")
        yield Measured(path, (), re.findall(r"(?m)^DA:(\d+),(\d+)", record))
