"""Finds what a setup made and read in its own folders, looks for secrets and paths in it, and takes it."""

import os
import stat
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path, PurePosixPath

from pathspec import GitIgnoreSpec

from core.sandbox.folder import Parts
from core.sandbox.layout import Layout, remove_tree

FEWEST_IN_LARGE = 300
# Installers read these for a package's description, which no test depends on.
_DESCRIPTIVE = (
    *("*.md", "*.rst", "README*", "LICEN[CS]E*", "COPYING*", "NOTICE*", "AUTHORS*", "CHANGE*", "HISTORY*"),
    *("VERSION*", "MANIFEST.in", ".git*", ".*-version", ".tool-versions", ".nvmrc"),
)
_INSTALLED = ("node_modules", "vendor", "deps")
_LEFT_BY_PIP = GitIgnoreSpec.from_lines(["*.egg-info", "*version.py", "__pycache__"])


_CHUNK = 1 << 20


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


def built_among(products: Iterable[Parts], programs: Collection[str]) -> list[Parts]:
    """Those in the checkout that hold no installed packages."""
    environments = {tuple(folder.split("/")[:-1]) for folder in programs}
    return [
        parts
        for parts in products
        if parts[0] == "checkout"
        and not any(name.startswith(".") or name in _INSTALLED for name in parts)
        and parts[1:] not in environments
        and not _LEFT_BY_PIP.match_file(parts[-1])
    ]


def stale_among(reads: Mapping[str, str], unread: Collection[str], ids: Mapping[str, str]) -> list[str]:
    """The read files that have changed, and new ones that a pattern such as src/**/*.ts would take in."""
    changed = (path for path, blob in reads.items() if ids.get(path) != blob)
    return sorted([*changed, *(path for path in alike(reads, ids) if path not in unread)])


def alike(reads: Collection[str], paths: Iterable[str]) -> list[str]:
    """The other paths with the top folder and the ending of a read one."""
    kinds = Counter(map(_kind, reads))
    others = (path for path in paths if path not in reads and path.isprintable())
    # A lone file at the top is a script or a setting.
    return [path for path in others if kinds[_kind(path)] > ("/" not in path)]


def has_local_install(stage: Layout, products: Iterable[Parts]) -> bool:
    """Whether a Python package was installed from a folder."""
    return any(_has_origin(stage.root.joinpath(*parts), b'"dir_info"') for parts in products)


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

    def reads(self, stage: Layout, products: Collection[Parts]) -> dict[str, str] | None:
        """Those that may have gone into what it made. None on a disk that is mounted with noatime."""
        if not self._works:
            return None
        is_building = bool(built_among(products, program_folders(stage, products)))
        # An editable install loads its modules from the checkout, unless they also generated something.
        is_editable = not is_building and any(
            _has_origin(stage.root.joinpath(*parts), b'"editable":true') for parts in products
        )
        is_harmless = GitIgnoreSpec.from_lines([*_DESCRIPTIVE, *["*.py"] * is_editable]).match_file
        read = (path for path, before in self._times.items() if _accessed(self._checkout / path) != before)
        reads = {path: self._ids[path] for path in read if path.isprintable() and not is_harmless(path)}
        # Every npm install reads package.json. Its scripts count only if they made something.
        return reads if is_building or not all(map(is_package_json, reads)) else {}

    @staticmethod
    def _reset(path: Path) -> int | None:
        """Most disks record a read only if it is the first since the file was written."""
        with suppress(OSError):
            if (status := path.lstat()).st_atime_ns > status.st_mtime_ns and stat.S_ISREG(status.st_mode):
                os.utime(path, ns=(0, status.st_mtime_ns))
        return _accessed(path)


def is_package_json(path: str) -> bool:
    return PurePosixPath(path).name == "package.json"


def _kind(path: str) -> tuple[str, str]:
    return path.partition("/")[0] * ("/" in path), PurePosixPath(path).suffix


def _accessed(path: Path) -> int | None:
    with suppress(OSError):
        if stat.S_ISREG((status := path.lstat()).st_mode):
            return status.st_atime_ns
    return None


def _has_origin(product: Path, mark: bytes) -> bool:
    for parts in _walk(product) if _is_folder(product) and product.name != "node_modules" else ():
        if parts[-1].endswith(".egg-link"):
            return True
        if parts[-1] == "direct_url.json" and _accessed(path := product.joinpath(*parts)) is not None:
            with path.open("rb") as file:
                if mark in file.read(10_000).replace(b" ", b""):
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
