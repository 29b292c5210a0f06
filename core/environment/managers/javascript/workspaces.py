"""The packages of a workspace, as package.json or pnpm-workspace.yaml lists them."""

import asyncio
import posixpath
import re
from collections.abc import Iterable
from contextlib import suppress

from pathspec import GitIgnoreSpec

from core.environment.managers.javascript.package import Package
from core.environment.managers.manifest_parsing import parse_yaml
from core.environment.source import SourceTree

PNPM_WORKSPACE = "pnpm-workspace.yaml"
MOST_MEMBERS = 300
MOST_PATTERNS = 300
MOST_OPEN_ENDS = 3
_PATTERN = re.compile(r"!?[\w@*.][\w@*. /+-]{0,200}")


async def member_patterns(folder: SourceTree, package: Package) -> list[str]:
    """.gitignore patterns of the members' package.json files."""
    listed = package.get("workspaces", "packages") or package.get("workspaces")
    if PNPM_WORKSPACE in folder.paths:
        # pnpm itself says what is wrong with the file.
        with suppress(ValueError):
            listed = (await asyncio.to_thread(parse_yaml, await folder.read(PNPM_WORKSPACE))).get(
                "packages", listed
            )
    texts = [each for each in listed if isinstance(each, str)] if isinstance(listed, list) else []
    patterns = [
        each for text in texts[:MOST_PATTERNS] for each in _without_braces(text) if _PATTERN.fullmatch(each)
    ]
    return [
        f"{'!' * each.startswith('!')}{posixpath.normpath('/' + each.lstrip('!') + '/package.json')}"
        for each in patterns[:MOST_PATTERNS]
        if ".." not in each and _open_ends(each) <= MOST_OPEN_ENDS
    ]


def _open_ends(pattern: str) -> int:
    """The stars that could end in many places. Each multiplies the time that a match takes."""
    return sum(max(0, part.count("*") - 1) for part in pattern.split("/"))


async def read_members(folder: SourceTree, patterns: Iterable[str]) -> list[Package]:
    """Leaves out one that can't be read, about which the manager has more to say."""
    matches = GitIgnoreSpec.from_lines(patterns).match_file
    paths = (path for path in folder.paths if path.endswith("/package.json") and "node_modules/" not in path)
    members = []
    for path in (await asyncio.to_thread(lambda: sorted(filter(matches, paths))))[:MOST_MEMBERS]:
        with suppress(ValueError):
            if path.isprintable() and not path.startswith("-"):
                members.append(Package.parse(await folder.read(path), posixpath.dirname(path)))
    return members


async def is_member(folder: SourceTree, package: Package) -> bool:
    """Whether the workspace at the top installs this folder, whatever lock file is left in it."""
    if not (top := folder.parent):
        return False
    try:
        patterns = await member_patterns(top, Package.parse(await top.read("package.json")))
    except ValueError:
        return False
    return any(member.fields == package.fields for member in await read_members(top, patterns))


def _without_braces(pattern: str) -> list[str]:
    found = re.fullmatch(r"([^{]*)\{([^}]*)\}(.*)", pattern[:300])
    return [f"{found[1]}{choice}{found[3]}" for choice in found[2].split(",")] if found else [pattern]
