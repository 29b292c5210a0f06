"""The encoding and the line ends that .gitattributes and .editorconfig name for a file."""

import asyncio
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import regex
from editorconfig.fnmatch import translate

from core.decoding import readable
from core.errors import FileError
from core.sandbox.folder import Folder, Parts
from core.tools.files.finding import finder
from core.tools.tool import ToolError
from core.workspace.files import Area
from core.workspace.workspace import Workspace

LARGEST_FILE = 1_000_000
LONGEST_GLOB = 1024
MOST_SECTIONS = 1000
MATCH_SECONDS = 10
_LINE_ENDS = {"lf": "\n", "crlf": "\r\n", "cr": "\r"}
# Editors write these with a BOM, without which few programs could read them.
_CHARSETS = {"utf-16le": "utf-16le-bom", "utf-16be": "utf-16be-bom"}
_OPTION = re.compile(r"(root|charset|end_of_line)\s*[=:]\s*([^\s#;]*)", re.IGNORECASE)


@dataclass(frozen=True)
class Conventions:
    encoding: str | None = None
    source: str = ""
    """The name of the file that names the encoding."""
    is_converted: bool = False
    """Git itself converts the file from that encoding."""
    line_end: str | None = None


async def conventions_of(
    workspace: Workspace, area: Area, paths: Sequence[Parts], *, with_line_ends: bool = False
) -> dict[Parts, Conventions]:
    if not area.is_checkout:
        return dict.fromkeys(paths, Conventions())
    options, has_attributes = await asyncio.to_thread(_look_up, area.folder, paths, with_line_ends)
    attributes = await finder(workspace, area).attributes(paths) if has_attributes else {}
    return {parts: _combined(attributes.get(parts, {}), options[parts]) for parts in paths}


def _combined(attributes: Mapping[str, str], options: Mapping[str, str]) -> Conventions:
    named = {name: value for name, value in attributes.items() if value not in ("set", "unset")}
    # Git leaves the line ends of a file that is marked -text or binary alone.
    is_text = attributes.get("text") != "unset"
    line_end = _LINE_ENDS.get(named.get("eol") or options.get("end_of_line", "")) if is_text else None
    if encoding := named.get("working-tree-encoding") or named.get("encoding"):
        return Conventions(encoding, ".gitattributes", "working-tree-encoding" in named, line_end)
    charset = options.get("charset", "unset")
    encoding = None if charset in ("", "unset") else _CHARSETS.get(charset, charset)
    return Conventions(encoding, ".editorconfig", False, line_end)


@dataclass(frozen=True)
class _Section:
    pattern: "regex.Pattern[str]"
    ranges: Sequence[tuple[int, int]]
    """For the numbers that the pattern captures."""
    options: Mapping[str, str]

    def matches(self, name: str, deadline: float) -> bool:
        try:
            match = self.pattern.match(
                f"/{name}", timeout=max(0, deadline - time.monotonic()), concurrent=True
            )
        except TimeoutError:
            raise ToolError("The patterns in .editorconfig take too long to match. Use a command.") from None
        numbers = zip(match.groups() if match else (), self.ranges, strict=False)
        return bool(match) and all(not each or low <= int(each) <= high for each, (low, high) in numbers)


@dataclass(frozen=True)
class _EditorConfig:
    is_root: bool
    sections: Sequence[_Section]


def _look_up(
    folder: Folder, paths: Sequence[Parts], with_line_ends: bool
) -> tuple[dict[Parts, dict[str, str]], bool]:
    """Each path's options in .editorconfig, and whether git is worth asking about any of them.

    The library's own reader would follow links out of the checkout, and match with no limit of time.
    """
    deadline = time.monotonic() + MATCH_SECONDS

    def text_of(*parts: str) -> str:
        with suppress(FileError):
            return readable(folder.read(parts, LARGEST_FILE)).removeprefix("\ufeff")
        return ""

    @cache
    def config_in(parts: Parts) -> _EditorConfig:
        return _parse(text_of(*parts, ".editorconfig"))

    def options_of(path: Parts) -> dict[str, str]:
        options: dict[str, str] = {}
        for above in _folders_above(path):
            config, name = config_in(above), "/".join(path[len(above) :])
            for section in reversed(config.sections):
                if section.matches(name, deadline):
                    options = {**section.options, **options}
            if config.is_root:
                break
        return options

    folders = {above for path in paths for above in _folders_above(path)}
    words = "encoding|eol|-text|binary" if with_line_ends else "encoding"
    has_attributes = any(re.search(words, text_of(*each, ".gitattributes")) for each in folders)
    return {path: options_of(path) for path in paths}, has_attributes


def _folders_above(path: Parts) -> Iterator[Parts]:
    return (path[:depth] for depth in reversed(range(len(path))))


def _parse(text: str) -> _EditorConfig:
    sections: list[tuple[str, dict[str, str]]] = [("", {})]
    for line in map(str.strip, text.splitlines()):
        if line.startswith("[") and "]" in line:
            sections.append((line[1 : line.rindex("]")], {}))
        elif option := _OPTION.match(line):
            sections[-1][1][option[1].lower()] = option[2].lower()
    useful = [(glob, options) for glob, options in sections[1:] if options and len(glob) <= LONGEST_GLOB]
    parsed = []
    for glob, options in useful[:MOST_SECTIONS]:
        # A glob that makes no sense matches nothing.
        with suppress(regex.error, RecursionError):
            pattern, ranges = translate("/" + glob.removeprefix("/") if "/" in glob else f"/**/{glob}")
            parsed.append(_Section(regex.compile(pattern), ranges, options))
    return _EditorConfig(sections[0][1].get("root") == "true", parsed)
