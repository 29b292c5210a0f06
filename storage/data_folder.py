"""One service to a data folder, and the name by which other nodes know that folder."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from storage.errors import StorageError
from storage.ids import new_id


@contextmanager
def own_data_folder(folder: Path) -> Iterator[None]:
    """The kernel drops the lock with the process, so a crash leaves nothing to clear."""
    with ExitStack() as held:
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            held.enter_context(FileLock(folder / "service.lock", blocking=False))
        except Timeout:
            raise StorageError(
                f"Another Threadsmith is already using {folder}. Stop it, or set another server.data_dir."
            ) from None
        except OSError as error:
            raise StorageError(f"Can't use the data folder {folder}: {error.strerror}.") from None
        yield


def node_id_of(folder: Path) -> str:
    """It goes with the disk, because what a node is preferred for is its checkouts."""
    path = folder / "node-id"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(folder / "node-id.lock"):
            if not (path.exists() and path.stat().st_size):
                path.write_text(f"{new_id('node')}\n")
            name = path.read_text("utf-8-sig", errors="replace").strip()
    except OSError as error:
        raise StorageError(f"Can't use the data folder {folder}: {error.strerror}.") from None
    if not re.fullmatch(r"[\w.-]{1,60}", name, re.ASCII):
        raise StorageError(f"{path} doesn't hold a node's name. Delete it, and this becomes a new node.")
    return name
