"""The data folder: private, used by one service, and known to other nodes by a name."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from storage.errors import StorageError
from storage.ids import new_id
from storage.private_files import SQLITE_ENDINGS, close_to_others, keep_out_of_git

_LOCK = "service.lock"
_FOLDERS = ("mirrors", "sessions", "blobs", "spares", "environments", "images", "caches", "trash")
_ENTRIES = (*_FOLDERS, _LOCK, "node-id", "node-id.lock", *(f"threadsmith.db{end}" for end in SQLITE_ENDINGS))
"""What the service puts there. The operator may have chosen a folder that holds other things too."""


def make_data_folder(folder: Path) -> None:
    """Nothing deeper is touched, so that checkouts keep the modes that git gave them."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if _is_only_ours(folder):
        close_to_others(folder)
    for name in _ENTRIES:
        close_to_others(folder / name)
    keep_out_of_git(folder, _ENTRIES)


def _is_only_ours(folder: Path) -> bool:
    """Not a home folder, a clone or a group's volume. Root could close those too, and lock others out."""
    status = folder.stat()
    if (status.st_uid, status.st_gid) == (os.geteuid(), os.getegid()) and not status.st_mode & stat.S_ISGID:
        with suppress(OSError):
            return all(each.name in (*_ENTRIES, "lost+found") for each in folder.iterdir())
    return False


@contextmanager
def own_data_folder(folder: Path) -> Iterator[None]:
    """The kernel drops the lock with the process, so a crash leaves nothing to clear."""
    with ExitStack() as held:
        try:
            make_data_folder(folder)
            # Where the folder stays open, what is made in it later must not be.
            for name in _FOLDERS if folder.stat().st_mode & 0o077 else ():
                (folder / name).mkdir(mode=0o700, exist_ok=True)
            held.enter_context(FileLock(folder / _LOCK, blocking=False, mode=0o600))
        except Timeout:
            raise StorageError(
                f"Another Threadsmith is already using {folder}. Stop it, or set another server.data_dir."
            ) from None
        except OSError as error:
            raise StorageError(f"Can't use the data folder {folder}: {error.strerror}.") from None
        yield


def is_in_use(folder: Path) -> bool:
    """Whether a service has it now. False if that can't be seen from here."""
    try:
        if os.access(folder / _LOCK, os.W_OK):
            with FileLock(folder / _LOCK, blocking=False, mode=0o600):
                return False
    except OSError as error:
        return isinstance(error, Timeout)
    return False


def node_id_of(folder: Path) -> str:
    """It goes with the disk, because what a node is preferred for is its checkouts."""
    path = folder / "node-id"
    try:
        make_data_folder(folder)
        with FileLock(folder / "node-id.lock", mode=0o600):
            if not (path.exists() and path.stat().st_size):
                path.touch(mode=0o600)
                path.write_text(f"{new_id('node')}\n")
            name = path.read_text("utf-8-sig", errors="replace").strip()
    except OSError as error:
        raise StorageError(f"Can't use the data folder {folder}: {error.strerror}.") from None
    if not re.fullmatch(r"[\w.-]{1,60}", name, re.ASCII):
        raise StorageError(f"{path} doesn't hold a node's name. Delete it, and this becomes a new node.")
    return name
