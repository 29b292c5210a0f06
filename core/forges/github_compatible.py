"""The part of GitHub's API that Gitea has too."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar

from pydantic import AliasChoices, BaseModel, Field

from core.forges.address import ForgeAddress
from core.forges.api import Api, ForgeError
from core.forges.descriptions import has_prefix, without_prefix
from core.forges.records import (
    CiJob,
    ForgeComment,
    ForgePage,
    ForgeReview,
    Issue,
    IssueState,
    PullRequest,
    Remark,
)

MOST_JOBS = 100


class ForgeUser(BaseModel):
    login: str


class Authored(BaseModel):
    user: ForgeUser | None = None
    body: str | None = None

    @property
    def author(self) -> str:
        return self.user.login if self.user else "a deleted user"


class Permissions(BaseModel):
    push: bool = False


class Repository(BaseModel):
    id: int
    full_name: str
    permissions: Permissions | None = None


class Side(BaseModel):
    ref: str
    label: str
    sha: str
    repo: Repository | None = None


class Ticket(Authored):
    number: int
    html_url: str
    title: str
    state: IssueState
    pull_request: object = None

    def as_issue(self) -> Issue:
        return Issue(self.number, self.html_url, self.title, self.body or "", self.author, self.state)


class Pull(Ticket):
    head: Side
    base: Side
    node_id: str = ""
    draft: bool = False
    merged_at: str | None = None
    editable: bool = Field(
        False, validation_alias=AliasChoices("maintainer_can_modify", "allow_maintainer_edit")
    )


class SubmittedReview(Authored):
    id: int
    state: str
    comments_count: int = 0

    def as_comment(self) -> ForgeComment:
        return ForgeComment(self.author, self.body or "", f"review, {self.state.lower()}")


class CommitStatus(BaseModel):
    context: str
    state: str = Field(validation_alias=AliasChoices("state", "status"))
    description: str | None = None
    target_url: str | None = None


class CommitStatuses(BaseModel):
    statuses: list[CommitStatus] | None = None


class WorkflowRun(BaseModel):
    id: int
    name: str = ""
    status: str
    conclusion: str | None = None


class _Runs(BaseModel):
    workflow_runs: list[WorkflowRun] | None = None


class _Jobs(BaseModel):
    jobs: list[WorkflowRun] | None = None


class GitHubCompatible(ABC):
    HEADERS: ClassVar[Mapping[str, str]] = {}
    SIZE_PARAMETER: ClassVar[str] = "per_page"
    REVIEWS_EARLIER_COMMITS: ClassVar[bool] = True
    DRAFT_PREFIX: ClassVar[str]

    def __init__(self, api: Api, address: ForgeAddress) -> None:
        self.address = address
        self._api = api
        self._repo = f"/repos/{address.repo}"

    async def may_push(self) -> bool:
        permissions = (await self._api.get(Repository, self._repo)).permissions
        return not permissions or permissions.push

    async def pull_request(self, number: int) -> PullRequest:
        return self._read(await self._api.get(Pull, f"{self._repo}/pulls/{number}"))

    async def pull_requests(self, page: int) -> ForgePage[PullRequest]:
        found = await self._api.page(Pull, f"{self._repo}/pulls", page, state="open")
        return ForgePage([self._read(pull) for pull in found.items], found.has_more)

    async def set_body(self, number: int, body: str) -> None:
        await self._api.send(Pull, "PATCH", f"{self._repo}/pulls/{number}", body=body)

    async def mark_ready(self, number: int) -> PullRequest:
        pull = await self.pull_request(number)
        if (title := without_prefix(pull.title, self.DRAFT_PREFIX)) == pull.title:
            return pull
        return self._read(await self._api.send(Pull, "PATCH", f"{self._repo}/pulls/{number}", title=title))

    async def issue(self, number: int) -> Issue:
        return (await self._api.get(Ticket, f"{self._repo}/issues/{number}")).as_issue()

    async def issues(self, page: int) -> ForgePage[Issue]:
        found = await self._api.page(Ticket, f"{self._repo}/issues", page, state="open")
        return ForgePage([each.as_issue() for each in found.items if not each.pull_request], found.has_more)

    async def log(self, log_id: int) -> bytes:
        return await self._api.tail(f"{self._repo}/actions/jobs/{log_id}/logs")

    async def post_review(self, number: int, review: ForgeReview) -> None:
        path = f"{self._repo}/pulls/{number}/reviews"
        if any([review.mark() in (each.body or "") async for each in self._api.each(SubmittedReview, path)]):
            return
        await self._api.send(
            SubmittedReview,
            "POST",
            path,
            event="COMMENT",
            commit_id=review.commit,
            body=f"{review.body}\n\n{review.mark()}",
            # Each is marked, so that a hook can tell it from a comment by the token's owner.
            comments=[
                self._write_remark(replace(remark, body=f"{remark.body}\n\n{review.mark(part)}"))
                for part, remark in enumerate(review.remarks, start=1)
            ],
        )

    async def _statuses(self, commit: str, page: int) -> ForgePage[CiJob]:
        found, has_more = await self._api.paged(CommitStatuses, f"{self._repo}/commits/{commit}/status", page)
        jobs = [
            CiJob(
                each.context, each.state, detail=f"{each.description or ''} {each.target_url or ''}".strip()
            )
            for each in found.statuses or ()
        ]
        return ForgePage(jobs, has_more)

    async def _actions(self, commit: str) -> list[CiJob]:
        path = f"{self._repo}/actions/runs"
        try:
            runs, _ = await self._api.paged(_Runs, path, 1, head_sha=commit)
        except ForgeError as error:
            # An older forge, or Actions are off. Statuses may still tell how each job ended.
            if error.status in (403, 404):
                return []
            raise
        return [
            CiJob(job.name, job.conclusion or job.status, job.id)
            for run in runs.workflow_runs or ()
            for job in (await self._api.get(_Jobs, f"{path}/{run.id}/jobs", per_page=MOST_JOBS)).jobs or ()
        ]

    def _read(self, pull: Pull) -> PullRequest:
        source, target = pull.head.repo, pull.base.repo
        is_from_fork = not (source and target and source.id == target.id)
        return PullRequest(
            number=pull.number,
            url=pull.html_url,
            title=pull.title,
            body=pull.body or "",
            author=pull.author,
            state=IssueState.MERGED if pull.merged_at else pull.state,
            base=pull.base.ref,
            # Once the branch is deleted, Gitea has its name only in the label.
            branch=pull.head.label if pull.head.ref.startswith("refs/pull/") else pull.head.ref,
            head=pull.head.sha,
            head_ref=f"refs/pull/{pull.number}/head",
            is_draft=pull.draft or has_prefix(pull.title, self.DRAFT_PREFIX),
            is_from_fork=is_from_fork,
            editable_fork=source.full_name if source and is_from_fork and pull.editable else None,
        )

    @abstractmethod
    def _write_remark(self, remark: Remark) -> dict[str, object]: ...
