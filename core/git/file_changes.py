"""Which files differ between two trees."""

from enum import StrEnum

from pydantic import BaseModel, ConfigDict

from core.decoding import readable_name


class ChangeStatus(StrEnum):
    ADDED = "added"
    MODIFIED = "modified"
    DELETED = "deleted"


class FileChange(BaseModel):
    model_config = ConfigDict(frozen=True)

    path: str
    status: ChangeStatus
    added: int | None
    """Lines; None for a binary file."""
    removed: int | None


_STATUSES = {b"A": ChangeStatus.ADDED, b"D": ChangeStatus.DELETED}


def parse_changes(listing: bytes) -> list[FileChange]:
    """Reads `diff-tree -z --raw --numstat`: a header and a path for each file, then each file's counts."""
    fields = listing.split(b"\0")[:-1]
    middle = len(fields) // 3 * 2
    return [
        _change(header, counts) for header, counts in zip(fields[:middle:2], fields[middle:], strict=True)
    ]


def _change(header: bytes, counts: bytes) -> FileChange:
    added, removed, path = counts.split(b"\t", 2)
    return FileChange(
        path=readable_name(path),
        status=_STATUSES.get(header[-1:], ChangeStatus.MODIFIED),
        added=int(added) if added.isdigit() else None,
        removed=int(removed) if removed.isdigit() else None,
    )
