"""Copies what is to be published to where no command can change it. All of this blocks."""

import hashlib
import shutil
import stat
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import IO
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

from core.artifacts.errors import ArtifactError
from core.artifacts.media import size_in_words
from core.screen.findings import Finding
from core.screen.screen import Screen
from storage.files.blobs import CHUNK

FRONT_PAGE = "index.html"


@dataclass(frozen=True)
class Member:
    name: str
    """Within the zip."""
    path: str
    """As people know it."""
    size: int
    is_executable: bool
    open: Callable[[], IO[bytes]]


@dataclass(frozen=True)
class Packed:
    size: int
    sha256: str
    pages: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    """Where each file of a site starts and stops."""


def measure(file: IO[bytes], pages: Mapping[str, tuple[int, int]] | None = None) -> Packed:
    file.seek(0)
    digest = hashlib.sha256()
    while chunk := file.read(CHUNK):
        digest.update(chunk)
    return Packed(file.tell(), digest.hexdigest(), pages or {})


def refuse_oversize(path: str, size: int, limit: int) -> None:
    if size > limit:
        raise ArtifactError(
            f"{path} is too large to publish: {size_in_words(size)}, and the limit is "
            f"{size_in_words(limit)}. Publish less, or have artifacts.max_size raised."
        )


def pack_file(member: Member, spool: IO[bytes]) -> Packed:
    _copy(member, spool)
    return measure(spool)


def pack_folder(members: Sequence[Member], spool: IO[bytes]) -> Packed:
    """The same files always give the same zip. A site's isn't compressed, so its pages can be served."""
    is_site, pages = any(member.name == FRONT_PAGE for member in members), {}
    with ZipFile(spool, "w") as archive:
        for member in members:
            entry = ZipInfo(member.name)
            entry.compress_type, entry.file_size = ZIP_STORED if is_site else ZIP_DEFLATED, member.size
            entry.external_attr = (stat.S_IFREG | (0o755 if member.is_executable else 0o644)) << 16
            with archive.open(entry, "w") as target:
                pages[member.name] = (spool.tell(), spool.tell() + member.size)
                _copy(member, target)
    return measure(spool, pages if is_site else None)


def screen_folder(members: Sequence[Member], spool: IO[bytes], screen: Screen) -> list[Finding]:
    """In the zip itself, since the files may have changed again."""
    found = []
    with ZipFile(spool) as archive, tempfile.TemporaryFile(dir=screen.spool_folder) as scratch:
        for member, entry in zip(members, archive.infolist(), strict=True):
            # Seeking within a zip's member unpacks it anew.
            scratch.seek(0)
            scratch.truncate()
            with archive.open(entry) as content:
                shutil.copyfileobj(content, scratch)
            found += screen.file(member.path, scratch, is_public=True)
    return found


def _copy(member: Member, target: IO[bytes]) -> None:
    left = member.size
    with member.open() as source:
        while left >= 0 and (chunk := source.read(CHUNK)):
            target.write(chunk)
            left -= len(chunk)
    if left:
        raise ArtifactError(f"{member.path} changed while it was being read. Try again once it is finished.")
