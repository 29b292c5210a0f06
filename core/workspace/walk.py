"""All the files at or below a place, for taking them out of the sandbox. Links are refused, not skipped."""

import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from core.errors import FileError
from core.sandbox.folder import Folder, Parts
from core.sandbox.layout import Layout
from core.workspace.files import FilePlace
from core.workspace.workspace import Workspace

MOST_ENTRIES = 10_000
LEFT_OUT = ".git"


@dataclass(frozen=True)
class Found:
    place: FilePlace
    size: int
    is_executable: bool


def seen_layout(workspace: Workspace) -> Layout:
    return Layout(Path(workspace.checkout_path).parent)


async def resolve_without_links(workspace: Workspace, path: str) -> FilePlace:
    place = await workspace.resolve(path)
    if place.area.is_temporary:
        raise FileError(f"{path} leads outside the checkout. Use a path in the checkout or in $OUTPUT_DIR.")
    if _as_spelled(workspace, path) != place.area.visible.joinpath(*place.parts):
        raise FileError(f"{path} is a link, or leads through one. Name the real path: {place.name}")
    return place


def _as_spelled(workspace: Workspace, path: str) -> Path:
    first, slash, rest = path.partition("/")
    expanded = workspace.output_path + slash + rest if first in ("$OUTPUT_DIR", "${OUTPUT_DIR}") else path
    return Path(os.path.normpath(Path(workspace.checkout_path, expanded)))


def walk(top: FilePlace) -> list[Found]:
    """In the order of their paths. It blocks."""
    folder = _Listable(top.area.folder.root)
    pending, found = [(top.parts, folder.status(top.parts))], []
    for parts, status in pending:
        place = FilePlace(top.area, parts)
        if stat.S_ISREG(status.st_mode):
            found.append(Found(place, status.st_size, bool(status.st_mode & stat.S_IXUSR)))
        elif not stat.S_ISDIR(status.st_mode):
            kind = "a link" if stat.S_ISLNK(status.st_mode) else "not a regular file"
            raise FileError(f"{place.name} is {kind}. Remove it, or put a real file in its place.")
        else:
            for entry in folder.entries(parts):
                if len(pending) > MOST_ENTRIES:
                    raise FileError(f"{top.name} holds over {MOST_ENTRIES:,} entries. Name a smaller folder.")
                pending.append(entry)
    return sorted(found, key=lambda each: each.place.parts)


class _Listable(Folder):
    def status(self, parts: Parts) -> os.stat_result:
        with self._parent(parts) as (parent, name):
            return os.lstat(name, dir_fd=parent)

    def entries(self, parts: Parts) -> Iterator[tuple[Parts, os.stat_result]]:
        with self._parent((*parts, ".")) as (folder, _), os.scandir(folder) as entries:
            for entry in entries:
                if entry.name != LEFT_OUT:
                    yield (*parts, entry.name), entry.stat(follow_symlinks=False)
