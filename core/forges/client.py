"""What Threadsmith needs from a forge."""

from collections.abc import Mapping
from typing import ClassVar, Protocol

from core.forges.address import ForgeAddress
from core.forges.api import Api
from core.forges.records import (
    CiJob,
    ForgeComment,
    ForgePage,
    ForgeReview,
    Issue,
    NewPullRequest,
    PullRequest,
)


class ForgeClient(Protocol):
    HEADERS: ClassVar[Mapping[str, str]]
    SIZE_PARAMETER: ClassVar[str]
    REVIEWS_EARLIER_COMMITS: ClassVar[bool]
    """Whether a comment can stand on a line of a commit that is no longer the head."""
    address: ForgeAddress

    def __init__(self, api: Api, address: ForgeAddress) -> None: ...

    async def may_push(self) -> bool:
        """Fails if the credentials can't even see the repository."""

    async def pull_request(self, number: int) -> PullRequest: ...

    async def pull_requests(self, page: int) -> ForgePage[PullRequest]:
        """The open ones."""

    async def find(self, branch: str) -> PullRequest | None:
        """The open pull request from this branch of the repository itself, or else the latest."""

    async def open(self, opening: NewPullRequest) -> PullRequest: ...

    async def set_body(self, number: int, body: str) -> None: ...

    async def was_ever_ready(self, number: int) -> bool:
        """Of one that opened as a draft. Threadsmith turns none back, so only a person can have."""

    async def mark_ready(self, number: int) -> PullRequest:
        """Does nothing to one that is ready, and keeps what people wrote in its title."""

    async def issue(self, number: int) -> Issue: ...

    async def issues(self, page: int) -> ForgePage[Issue]:
        """The open ones."""

    async def issue_comments(self, number: int, page: int) -> ForgePage[ForgeComment]: ...

    async def review_comments(self, number: int, page: int) -> ForgePage[ForgeComment]:
        """A pull request's discussion, reviews and comments on lines."""

    async def jobs(self, pull: PullRequest, page: int) -> ForgePage[CiJob]: ...

    async def log(self, log_id: int) -> bytes: ...

    async def post_review(self, number: int, review: ForgeReview) -> None:
        """Posts whatever part of it is not there yet. It neither approves nor blocks."""
