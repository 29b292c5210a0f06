"""Finds secrets and paths in what a setup left behind. Nothing runs in its folders meanwhile."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from core.sandbox.layout import remove_tree

_CHUNK = 1 << 20


def blank_out(folder: Path, forms: Sequence[bytes]) -> None:
    """Overwrites each secret with as many x, so that the rest of its file still works."""
    for path, mode in _files(folder, forms, since=0):
        if places := list(_places(path, forms)):
            path.chmod(mode | stat.S_IRUSR | stat.S_IWUSR)
            with path.open("r+b") as file:
                for offset, size in places:
                    file.seek(offset)
                    file.write(b"x" * size)
            path.chmod(mode)


def weed_out(cache: Path, forms: Sequence[bytes], since: float = 0) -> None:
    """Removes whole files, since a cache checks its entries and can fetch them again."""
    for path, _ in _files(cache, forms, since):
        with suppress(FileNotFoundError):
            if list(_places(path, forms)):
                path.unlink()


def holding(folder: Path, text: bytes) -> list[tuple[str, ...]]:
    """The files and links below `folder` in which `text` is."""
    paths = (Path(above, name) for above, folders, files in os.walk(folder) for name in (*folders, *files))
    return [path.relative_to(folder).parts for path in paths if _holds(path, text)]


def _holds(path: Path, text: bytes) -> bool:
    if path.is_symlink():
        return text in os.fsencode(path.readlink())
    return path.is_file() and os.access(path, os.R_OK) and any(_places(path, [text]))


def _files(root: Path, forms: Sequence[bytes], since: float) -> Iterator[tuple[Path, int]]:
    """The regular files changed `since`. On the way it removes whatever has a secret in its name or link."""
    pending = [root] if forms else []
    while pending:
        path = pending.pop()
        # Another setup may be at work in the same cache.
        with suppress(FileNotFoundError):
            status = path.lstat()
            label = os.fsencode(f"{path}\0{path.readlink() if stat.S_ISLNK(status.st_mode) else ''}")
            if path != root and any(form in label for form in forms):
                remove_tree(path)
            elif stat.S_ISDIR(status.st_mode):
                _unlock(path, status.st_mode, stat.S_IRWXU)
                pending += path.iterdir()
            elif stat.S_ISREG(status.st_mode) and status.st_ctime >= since:
                _unlock(path, status.st_mode, stat.S_IRUSR)
                yield path, stat.S_IMODE(status.st_mode)


def _unlock(path: Path, mode: int, needed: int) -> None:
    if mode & needed != needed:
        path.chmod(stat.S_IMODE(mode) | needed)


def _places(path: Path, forms: Sequence[bytes]) -> Iterator[tuple[int, int]]:
    overlap, start, window = max(map(len, forms)), 0, b""
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK):
            start, window = start + max(0, len(window) - overlap), window[-overlap:] + chunk
            for form in forms:
                at = -1
                while (at := window.find(form, at + 1)) >= 0:
                    yield start + at, len(form)
