"""One service to a data folder."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from storage.errors import StorageError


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
