"""Why something can't be stored or published."""

from collections.abc import Iterator
from contextlib import contextmanager

from core.errors import ThreadsmithError
from storage.errors import StorageError


class ArtifactError(ThreadsmithError):
    """The store failed, or the content must not be published."""


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except StorageError as error:
        raise ArtifactError(str(error)) from None
    except OSError as error:
        raise ArtifactError(f"Can't copy the file: {error.strerror}. Check the server's disk.") from None
