"""The host's only way into a folder that commands can write. It never follows a link."""

import errno
import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, BinaryIO

from core.decoding import readable_name
from core.errors import FileError, MissingFile

Parts = tuple[str, ...]
# Without O_NONBLOCK, opening a FIFO waits for a writer.
_READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
_CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL
DRAFT_PREFIX = ".threadsmith-draft-"
_REASONS = {
    errno.ELOOP: "it has just been replaced by a link",
    errno.ENOTDIR: "a part of its path is not a folder",
    errno.ENXIO: "it is not a regular file",
}


@dataclass(frozen=True)
class Folder:
    root: Path

    def open(self, parts: Parts) -> BinaryIO:
        with self._parent(parts) as (parent, name):
            descriptor = os.open(name, _READ, dir_fd=parent)
        mode = os.fstat(descriptor).st_mode
        if stat.S_ISREG(mode):
            return os.fdopen(descriptor, "rb")
        os.close(descriptor)
        kind = "a folder; list it with glob" if stat.S_ISDIR(mode) else "not a regular file"
        raise FileError(f"{_shown(parts)} is {kind}.")

    def read(self, parts: Parts, limit: int) -> bytes:
        with self.open(parts) as file:
            if os.fstat(file.fileno()).st_size <= limit and len(content := file.read(limit + 1)) <= limit:
                return content
        raise FileError(f"{_shown(parts)} is larger than {limit:,} bytes. Use a command on it instead.")

    def is_folder(self, parts: Parts) -> bool:
        with self._parent(parts) as (parent, name):
            return stat.S_ISDIR(os.lstat(name, dir_fd=parent).st_mode)

    def status(self, parts: Parts) -> os.stat_result | None:
        with suppress(FileError), self._parent(parts) as (parent, name):
            return os.lstat(name, dir_fd=parent)
        return None

    def link_target(self, parts: Parts) -> str | None:
        with suppress(FileError), self._parent(parts) as (parent, name):
            return os.readlink(name, dir_fd=parent)
        return None

    def replace(self, parts: Parts, content: bytes, staging: Path | None = None) -> None:
        """Atomic. The draft is made in `staging`, or else beside the file, where no snapshot takes it."""
        draft = f"{DRAFT_PREFIX}{secrets.token_hex(8)}"
        with self._parent(parts, create=True) as (parent, name):
            draft, folder = (str(staging / draft), None) if staging else (draft, parent)
            try:
                with os.fdopen(os.open(draft, _CREATE, 0o666, dir_fd=folder), "wb") as file:
                    file.write(content)
                    with suppress(FileNotFoundError):
                        os.fchmod(file.fileno(), os.lstat(name, dir_fd=parent).st_mode & 0o777)
                os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=parent)
            except OSError:
                with suppress(OSError):
                    os.unlink(draft, dir_fd=folder)
                raise

    def create(self, parts: Parts, content: IO[bytes], mode: int, modified_at: float) -> None:
        """A new file, and the folders above it."""
        with (
            self._parent(parts, create=True) as (parent, name),
            os.fdopen(os.open(name, _CREATE, 0o600, dir_fd=parent), "wb") as file,
        ):
            shutil.copyfileobj(content, file)
            file.flush()
            os.fchmod(file.fileno(), mode & 0o777)
            os.utime(file.fileno(), (modified_at, modified_at))

    def create_link(self, parts: Parts, target: str) -> None:
        with self._parent(parts, create=True) as (parent, name):
            os.symlink(target, name, dir_fd=parent)

    def create_folder(self, parts: Parts) -> None:
        with self._parent(parts, create=True) as (parent, name):
            os.mkdir(name, dir_fd=parent)

    def listing(self, parts: Parts) -> Iterator[tuple[str, bool]]:
        """Each name in a folder, and whether it is a folder itself."""
        with self._parent((*parts, ".")) as (folder, _), os.scandir(folder) as entries:
            yield from ((entry.name, entry.is_dir(follow_symlinks=False)) for entry in entries)

    def adopt(self, parts: Parts, source: Path) -> None:
        with self._parent(parts) as (parent, name):
            os.rename(source, name, dst_dir_fd=parent)

    def give_up(self, parts: Parts, target: Path) -> None:
        with self._parent(parts) as (parent, name):
            os.rename(name, target, src_dir_fd=parent)

    def remove(self, parts: Parts) -> None:
        with self._parent(parts) as (parent, name):
            os.unlink(name, dir_fd=parent)

    def regular_files(self, most_entries: int, below: Parts = ()) -> Iterator[Parts]:
        """The shallowest first, out of the first `most_entries` entries of any kind."""
        folders = [below]
        for parts in folders:
            with (
                suppress(FileError),
                self._parent((*parts, ".")) as (folder, _),
                os.scandir(folder) as entries,
            ):
                for entry in entries:
                    if (most_entries := most_entries - 1) < 0:
                        return
                    if entry.is_dir(follow_symlinks=False):
                        folders.append((*parts, entry.name))
                    elif entry.is_file(follow_symlinks=False):
                        yield (*parts, entry.name)

    @contextmanager
    def _parent(self, parts: Parts, *, create: bool = False) -> Iterator[tuple[int, str]]:
        """Each step starts from an open folder, so swapping one for a link meanwhile leads nowhere."""
        if any(part == ".." or "/" in part for part in parts):
            raise FileError(f"{_shown(parts)} leads outside its folder.")
        *folders, name = parts or (".",)
        with _explained(parts):
            descriptor = os.open(self.root, _READ | os.O_DIRECTORY)
            try:
                for folder in folders:
                    if create:
                        with suppress(FileExistsError):
                            os.mkdir(folder, dir_fd=descriptor)
                    above, descriptor = descriptor, os.open(folder, _READ | os.O_DIRECTORY, dir_fd=descriptor)
                    os.close(above)
                yield descriptor, name
            finally:
                os.close(descriptor)


@contextmanager
def _explained(parts: Parts) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise MissingFile(f"{_shown(parts)} doesn't exist. Look for it with glob.") from None
    except OSError as error:
        raise FileError(
            f"Can't use {_shown(parts)}: {_REASONS.get(error.errno or 0, error.strerror)}."
        ) from None


def _shown(parts: Parts) -> str:
    return readable_name("/".join(parts)) or "."
