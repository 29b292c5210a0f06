"""Moves what a setup made from its own folders to the session's, and overwrites nothing of the agent's."""

import os
import stat
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path, PurePosixPath

from core.errors import FileError, MissingFile
from core.sandbox.folder import Folder, Parts


def inventory(root: Path) -> set[Parts]:
    return {
        (*Path(folder).relative_to(root).parts, name)
        for folder, folders, files in os.walk(root)
        for name in (*folders, *files)
    }


def newcomers(source: Path, before: Collection[Parts], target: Folder) -> list[Parts]:
    """The outermost paths that have appeared in `source`, and for which `target` has room."""
    found: list[Parts] = []
    folders: list[Parts] = [()]
    for above in folders:
        for path in source.joinpath(*above).iterdir():
            parts, mode = (*above, path.name), path.lstat().st_mode
            if before and parts == (".git",):
                continue
            if stat.S_ISDIR(mode):
                # A folder can't be moved unless it is writable.
                path.chmod(stat.S_IMODE(mode) | stat.S_IRWXU)
            try:
                if target.is_folder(parts) and stat.S_ISDIR(mode):
                    folders.append(parts)
            except MissingFile:
                found += [] if parts in before else [parts]
            except FileError:
                continue
    return found


def move(source: Path, paths: Collection[Parts], target: Folder) -> None:
    for parts in paths:
        target.adopt(parts, source.joinpath(*parts))


def clear_away(source: Folder, paths: Collection[str], spared: Iterable[str], trash: Path) -> None:
    """One rename each. A folder with a spared file inside stays whole."""
    needed = {str(part) for path in map(PurePosixPath, spared) for part in (path, *path.parents)}
    for number, path in enumerate(set(paths) - needed):
        with suppress(FileError):
            source.give_up(tuple(path.split("/")), trash / f"earlier-{number}")
