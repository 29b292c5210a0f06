"""What Threadsmith needs from a forge."""

from collections.abc import Mapping
from typing import ClassVar, Protocol

from core.forges.address import Address
from core.forges.api import Api
from core.forges.records import Comment, Issue, Job, Opening, Page, PullRequest, Review


class ForgeClient(Protocol):
    HEADERS: ClassVar[Mapping[str, str]]
    SIZE_PARAMETER: ClassVar[str]
    REVIEWS_EARLIER_COMMITS: ClassVar[bool]
    """Whether a comment can stand on a line of a commit that is no longer the head."""
    address: Address

    def __init__(self, api: Api, address: Address) -> None: ...

    async def may_push(self) -> bool:
        """Fails if the credentials can't even see the repository."""

    async def pull_request(self, number: int) -> PullRequest: ...

    async def pull_requests(self, page: int) -> Page[PullRequest]:
        """The open ones."""

    async def find(self, branch: str) -> PullRequest | None:
        """The open pull request from this branch of the repository itself, or else the latest."""

    async def open(self, opening: Opening) -> PullRequest: ...

    async def set_body(self, number: int, body: str) -> None: ...

    async def was_ever_ready(self, number: int) -> bool:
        """Of one that opened as a draft. Threadsmith turns none back, so only a person can have."""

    async def mark_ready(self, number: int) -> PullRequest:
        """Does nothing to one that is ready, and keeps what people wrote in its title."""

    async def issue(self, number: int) -> Issue: ...

    async def issues(self, page: int) -> Page[Issue]:
        """The open ones."""

    async def issue_comments(self, number: int, page: int) -> Page[Comment]: ...

    async def review_comments(self, number: int, page: int) -> Page[Comment]:
        """A pull request's discussion, reviews and comments on lines."""

    async def jobs(self, pull: PullRequest, page: int) -> Page[Job]: ...

    async def log(self, log_id: int) -> bytes: ...

    async def post_review(self, number: int, review: Review) -> None:
        """Posts whatever part of it is not there yet. It neither approves nor blocks."""
