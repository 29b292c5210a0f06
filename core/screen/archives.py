"""Opens what is packed: zip files, documents and packages among them, tar, gzip, bzip2 and xz."""

import bz2
import gzip
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from io import BytesIO
from typing import IO, cast

HEAD = 512
"""So many of a file's first bytes tell whether it is packed."""
DAMAGED = (EOFError, ValueError, zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, OSError)
_ZIP, _GZIP, _BZIP2, _XZ = b"PK\x03\x04", b"\x1f\x8b\x08", b"1AY&SY", b"\xfd7zXZ\0"
# 7z, RAR and Zstandard.
_CLOSED = (b"7z\xbc\xaf\x27\x1c", b"Rar!\x1a\x07", b"\x28\xb5\x2f\xfd")


class Sealed(Exception):
    """There is something inside that can't be read."""


def is_packed(head: bytes) -> bool:
    return head.startswith((_ZIP, _GZIP, _XZ, *_CLOSED)) or _is_bzip2(head) or _is_tar(head)


def members(file: IO[bytes], head: bytes) -> Iterator[tuple[str, IO[bytes]]]:
    """Each with its name, which is empty for what is merely compressed. `file` must be seekable."""
    file.seek(0)
    if _is_tar(head):
        with tarfile.open(fileobj=file, mode="r:") as tar:
            for entry in tar:
                yield entry.name, (entry.isfile() and tar.extractfile(entry)) or BytesIO()
    elif head.startswith(_ZIP):
        yield from _zipped(file)
    elif head.startswith(_CLOSED):
        raise Sealed
    else:
        opener = gzip.open if head.startswith(_GZIP) else lzma.open if head.startswith(_XZ) else bz2.open
        with opener(file) as content:
            yield "", cast(IO[bytes], content)


def _zipped(file: IO[bytes]) -> Iterator[tuple[str, IO[bytes]]]:
    with zipfile.ZipFile(file) as archive:
        for entry in archive.infolist():
            try:
                content = archive.open(entry)
            except RuntimeError:  # It has a password, or an unknown compression.
                raise Sealed from None
            with content:
                yield entry.filename, content


def _is_bzip2(head: bytes) -> bool:
    return head.startswith(b"BZh") and head.startswith(_BZIP2, 4)


def _is_tar(head: bytes) -> bool:
    return head.startswith((b"ustar\0", b"ustar  \0"), 257)
