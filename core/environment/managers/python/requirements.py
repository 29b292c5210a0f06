"""Requirements, and the files that list them."""

import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from core.environment.managers.manager import Declared
from core.environment.managers.python.documents import digest
from core.environment.source import SourceTree

MOST_FILES = 50
LONGEST_REQUIREMENT = 1000
_INCLUDE = re.compile(r"(?:-([rc])|--(?:(r)equirement|(c)onstraint)[= ]) *(\S+)")
_HASH = re.compile(r"\s--hash[= ]\S+")
_LISTING = re.compile(
    r"(?:(tests?)/)?(?:(?:requirements?|reqs)(?:\.d)?/([\w.-]+)|([\w.-]*requirements?[\w.-]*))\.(?:txt|pip|lock)"
)
_FILLERS = {"requirements", "requirement", "lock", "locked", "frozen", "pinned", "for", "python", "py3", ""}


def parse(line: str) -> Requirement | None:
    try:
        return (
            Requirement(_HASH.sub("", line).strip())
            if len(_HASH.sub("", line)) < LONGEST_REQUIREMENT
            else None
        )
    except (ValueError, RecursionError):
        return None


def names(lines: Iterable[str]) -> set[str]:
    return {canonicalize_name(found.name) for line in lines if (found := parse(line))}


def entries(lines: Iterable[str], group: str = "") -> dict[str, str]:
    """As `Declared` has them. A line that names no package, such as an option, is its own key."""
    wanted: dict[str, set[str]] = {}
    for line in lines:
        key, value = line, "listed"
        if found := parse(line):
            extras = f"[{','.join(sorted(found.extras))}]" if found.extras else ""
            version = f"@ {found.url}" if found.url else str(found.specifier) or "any version"
            key, value = found.name, extras + version + (f"; {found.marker}" if found.marker else "")
        wanted.setdefault(f"{key} [{group}]" if group else key, set()).add(value)
    return {key: " or ".join(sorted(values)) for key, values in wanted.items()}


def lines_of(text: str) -> list[str]:
    """Without comments, and with continued lines joined."""
    bare = (re.sub(r"(?:^|\s)#.*", "", line).strip() for line in text.splitlines())
    return [
        " ".join(line.split()) for line in "\n".join(bare).replace("\\\n", " ").splitlines() if line.strip()
    ]


def read_requirements(text: str) -> Declared:
    lines = lines_of(_mended(text))
    hashes = sorted(found.strip() for line in lines for found in _HASH.findall(line))
    return Declared(entries(lines) | ({"hashes": digest(hashes)} if hashes else {}))


def include(line: str) -> tuple[str, str] | None:
    """For a line that names another file: "-r" or "-c", and its path."""
    found = _INCLUDE.fullmatch(line)
    return (f"-{found[1] or found[2] or found[3]}", found[4]) if found else None


def listings(folder: SourceTree, *kinds: str) -> list[str]:
    """The files named after these words alone, such as requirements/test.txt. "" is the plain name."""
    found = []
    for path in folder.paths:
        if "req" in path and (parts := _LISTING.fullmatch(path)):
            words = set(re.split(r"[_.-]", (parts[2] or parts[3]).lower())) - _FILLERS
            if parts[1]:
                words = words - {"base", "common", "default"} or {"test"}
            if (words or {""}) <= set(kinds):
                found.append(path)
    return sorted(found)


@dataclass(frozen=True)
class RequirementsFile:
    """A requirements file, with all that it includes."""

    path: str
    files: tuple[str, ...]
    lines: tuple[str, ...]
    """Without those of constraints files."""

    @property
    def has_hashes(self) -> bool:
        return any(map(_HASH.search, self.lines))


async def read_listing(folder: SourceTree, path: str) -> RequirementsFile:
    files, lines, queue = {path: None}, [], [(path, True)]
    while queue:
        name, is_wanted = queue.pop()
        for line in lines_of(_mended(await folder.read(name))):
            if found := include(line):
                other = posixpath.normpath(posixpath.join(posixpath.dirname(name), found[1]))
                if other not in files and len(files) < MOST_FILES:
                    files[other] = None
                    queue.append((other, is_wanted and found[0] == "-r"))
            elif is_wanted:
                lines.append(line)
    return RequirementsFile(path, tuple(files), tuple(lines))


def _mended(text: str) -> str:
    """`pip freeze >` in PowerShell writes UTF-16, which pip reads too."""
    return text.replace("\0", "").lstrip("\ufffd")
