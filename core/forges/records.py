"""What every forge has, in one shape."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Generic, TypeVar

T = TypeVar("T")


class IssueState(StrEnum):
    OPEN = "open"
    MERGED = "merged"
    CLOSED = "closed"


@dataclass(frozen=True)
class Issue:
    number: int
    url: str
    title: str
    body: str
    author: str
    state: IssueState


@dataclass(frozen=True)
class PullRequest(Issue):
    base: str
    branch: str
    head: str
    head_ref: str
    """Where the project's own repository has the head, even a fork's."""
    is_draft: bool
    is_from_fork: bool
    editable_fork: str | None = None
    """The fork, if its owner lets maintainers push to the branch."""


@dataclass(frozen=True)
class NewPullRequest:
    branch: str
    base: str
    title: str
    body: str
    draft: bool


@dataclass(frozen=True)
class ForgeComment:
    author: str
    body: str
    about: str = ""
    """A place in the code, or a review's verdict."""


@dataclass(frozen=True)
class Remark:
    path: str
    line: int
    """In the new version of the file."""
    body: str
    old_path: str = ""
    old_line: int | None = None
    """Set for a line that the change leaves as it is."""

    @property
    def with_place(self) -> str:
        """For where it can't stand on its line."""
        return f"`{self.path}:{self.line}`\n\n{self.body}"


@dataclass(frozen=True)
class ForgeReview:
    key: str
    """The same for every attempt to post it."""
    commit: str
    body: str
    remarks: tuple[Remark, ...]

    def mark(self, part: int = 0) -> str:
        return f"<!-- threadsmith:review {self.key}/{part} -->"


@dataclass(frozen=True)
class CiJob:
    name: str
    status: str
    log_id: int | None = None
    detail: str = ""


@dataclass(frozen=True)
class ForgePage(Generic[T]):
    items: list[T]
    has_more: bool
