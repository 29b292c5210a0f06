"""Finds out what a setup made and read in its own folders, and takes what it made from there."""

import os
import stat
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path

from pathspec import GitIgnoreSpec

from core.sandbox.folder import Parts
from core.sandbox.layout import Layout

FEWEST_IN_LARGE = 300
# Installers read these for a package's description, which no test depends on.
_DESCRIPTIVE = (
    *("*.md", "*.rst", "README*", "LICEN[CS]E*", "COPYING*", "NOTICE*", "AUTHORS*", "CHANGE*", "HISTORY*"),
    *("VERSION*", "MANIFEST.in", ".git*", ".*-version", ".tool-versions", ".nvmrc"),
)


def inventory(root: Path) -> set[Parts]:
    return set(_walk(root))


def find(stage: Layout, before: Collection[Parts]) -> list[Parts]:
    """The outermost paths that have appeared in the checkout and the home, from the stage's folder."""
    found: list[Parts] = [(stage.home.name, path.name) for path in _unlocked(stage.home)]
    folders: list[Parts] = [()]
    for above in folders:
        for path in _unlocked(stage.checkout.joinpath(*above)):
            if (parts := (*above, path.name)) not in before:
                found.append((stage.checkout.name, *parts))
            elif parts != (".git",) and _is_folder(path):
                folders.append(parts)
    return found


def is_large(path: Path) -> bool:
    return _is_folder(path) and any(islice(_walk(path), FEWEST_IN_LARGE, None))


def move(stage: Layout, products: Iterable[Parts], target: Layout) -> None:
    for parts in products:
        target.root.joinpath(*parts[:-1]).mkdir(parents=True, exist_ok=True)
        stage.root.joinpath(*parts).rename(target.root.joinpath(*parts))


def program_folders(stage: Layout, products: Iterable[Parts]) -> list[str]:
    """Those of the virtual environments and node_modules in the checkout, the shallowest first."""
    found = []
    for parts in sorted(products, key=lambda parts: (len(parts), parts)):
        if parts[0] == stage.checkout.name and _is_folder(path := stage.root.joinpath(*parts)):
            if os.path.lexists(path / "pyvenv.cfg"):
                found.append("/".join((*parts[1:], "bin")))
            elif parts[-1] == "node_modules" and os.path.lexists(path / ".bin"):
                found.append("/".join((*parts[1:], ".bin")))
    return [folder for folder in found if folder.isprintable() and os.pathsep not in folder]


def size_of(root: Path) -> int:
    total = 0
    for parts in _walk(root):
        with suppress(OSError):
            status = root.joinpath(*parts).lstat()
            total += status.st_blocks * 512 // (status.st_nlink if stat.S_ISREG(status.st_mode) else 1)
    return total


class ReadWatch:
    """Tells by their access times which tracked files a setup read."""

    def __init__(self, checkout: Path, ids: Mapping[str, str]) -> None:
        self._checkout, self._ids = checkout, ids
        self._times = {path: self._reset(checkout / path) for path in ids}
        index = checkout / ".git/index"
        # Git reads every file that isn't clearly older than its index.
        os.utime(index, (0, index.stat().st_mtime + 2))
        index.read_bytes()
        self._works = index.stat().st_atime != 0

    def reads(self, stage: Layout, products: Iterable[Parts]) -> dict[str, str] | None:
        """Those that may have gone into what it made. None on a disk that is mounted with noatime."""
        if not self._works:
            return None
        # An editable install loads its modules from the checkout, whatever it read of them.
        is_editable = any(_has_editable(stage.root.joinpath(*parts)) for parts in products)
        is_harmless = GitIgnoreSpec.from_lines([*_DESCRIPTIVE, *["*.py"] * is_editable]).match_file
        read = (path for path, before in self._times.items() if _accessed(self._checkout / path) != before)
        return {path: self._ids[path] for path in read if path.isprintable() and not is_harmless(path)}

    @staticmethod
    def _reset(path: Path) -> int | None:
        """Most disks record a read only if it is the first since the file was written."""
        with suppress(OSError):
            if (status := path.lstat()).st_atime_ns > status.st_mtime_ns and stat.S_ISREG(status.st_mode):
                os.utime(path, ns=(0, status.st_mtime_ns))
        return _accessed(path)


def _accessed(path: Path) -> int | None:
    with suppress(OSError):
        if stat.S_ISREG((status := path.lstat()).st_mode):
            return status.st_atime_ns
    return None


def _has_editable(product: Path) -> bool:
    for parts in _walk(product) if _is_folder(product) and product.name != "node_modules" else ():
        if parts[-1].endswith(".egg-link"):
            return True
        if parts[-1] == "direct_url.json" and _accessed(path := product.joinpath(*parts)) is not None:
            with path.open("rb") as file:
                if b'"editable":true' in file.read(10_000).replace(b" ", b""):
                    return True
    return False


def _unlocked(folder: Path) -> list[Path]:
    """A folder can't be moved unless it is writable."""
    paths = list(folder.iterdir())
    for path in filter(_is_folder, paths):
        path.chmod(stat.S_IMODE(path.lstat().st_mode) | stat.S_IRWXU)
    return paths


def _is_folder(path: Path) -> bool:
    return stat.S_ISDIR(path.lstat().st_mode)


def _walk(root: Path) -> Iterator[Parts]:
    for folder, folders, files in os.walk(root):
        above = Path(folder).relative_to(root).parts
        yield from ((*above, name) for name in (*folders, *files))
