"""What a tree's manifests and lock files ask for, and how two trees differ in that."""

import asyncio
import hashlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from cachetools import LRUCache
from pathspec import GitIgnoreSpec

from core.decoding import readable_name
from core.environment.managers.manager import Declared
from core.environment.managers.registry import ECOSYSTEMS
from core.environment.source import SourceTree
from core.git.trees import TreeEntry

MOST_PARSED = 300
REMEMBERED_FILES = 2000
WHOLE_FILE = ""
"""The one entry of a file that counts by its bytes."""
_NOTHING = Declared({})
_parsed: LRUCache[TreeEntry, Declared] = LRUCache(REMEMBERED_FILES)


@dataclass(frozen=True)
class ManifestDifference:
    path: str
    name: str
    old: str | None
    new: str | None


@dataclass(frozen=True)
class Manifests:
    files: Mapping[str, Declared]

    @property
    def dependencies(self) -> dict[str, Mapping[str, str]]:
        return {path: each.dependencies for path, each in self.files.items() if each.dependencies}

    @property
    def layouts(self) -> dict[str, object]:
        return {path: each.layout for path, each in self.files.items() if each.layout}

    def changed_files(self, earlier: "Manifests") -> list[str]:
        """In dependencies or in layout."""
        layouts, before = self.layouts, earlier.layouts
        laid_out = (path for path in {*layouts, *before} if layouts.get(path) != before.get(path))
        return sorted({*map(readable_name, laid_out), *(each.path for each in self.since(earlier))})

    def since(self, earlier: "Manifests") -> Iterator[ManifestDifference]:
        for path in sorted({*self.files, *earlier.files}):
            old, new = (each.files.get(path, _NOTHING).dependencies for each in (earlier, self))
            for name in sorted({*old, *new}):
                if old.get(name) != new.get(name):
                    yield ManifestDifference(readable_name(path), name, old.get(name), new.get(name))


async def read_manifests(
    source: SourceTree, listed: Sequence[TreeEntry], patterns: Sequence[str]
) -> Manifests:
    def pick() -> list[TreeEntry]:
        matches = GitIgnoreSpec.from_lines(patterns).match_file
        picked = (entry for entry in listed if entry.is_submodule or matches(entry.path))
        return sorted(picked, key=lambda entry: entry.path.count("/"))

    picked = await asyncio.to_thread(pick)
    files = {entry.path: Declared({WHOLE_FILE: entry.id}) for entry in picked}
    for entry in picked[:MOST_PARSED]:
        if not entry.is_submodule and (reader := _reader_of(entry.path)):
            if not (declared := _parsed.get(entry)):
                text = await source.read(entry.path)
                declared = _parsed[entry] = await asyncio.to_thread(_parse, reader, text, entry)
            files[entry.path] = declared
    return Manifests(files)


def digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()


def _parse(reader: Callable[[str], Declared], text: str, entry: TreeEntry) -> Declared:
    try:
        # An empty text may also be a file that is too large to read.
        declared = reader(text) if text else None
        digest(declared and (declared.dependencies, declared.layout))
    except Exception:
        declared = None
    return declared or Declared({WHOLE_FILE: entry.id})


def _reader_of(path: str) -> Callable[[str], Declared] | None:
    return next((reader for spec, reader in _readers() if spec.match_file(path)), None)


@cache
def _readers() -> list[tuple[GitIgnoreSpec, Callable[[str], Declared]]]:
    return [
        (GitIgnoreSpec.from_lines([pattern]), reader)
        for ecosystem in ECOSYSTEMS
        for pattern, reader in ecosystem.readers.items()
    ]
