"""GitLab, where a pull request is a merge request."""

from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar
from urllib.parse import quote

from pydantic import BaseModel

from core.forges.address import ForgeAddress
from core.forges.api import Api, ForgeError
from core.forges.descriptions import without_prefix
from core.forges.records import (
    CiJob,
    ForgeComment,
    ForgePage,
    ForgeReview,
    Issue,
    IssueState,
    NewPullRequest,
    PullRequest,
    Remark,
)

DEVELOPER = 30
_STATES = {"merged": IssueState.MERGED, "closed": IssueState.CLOSED}

DRAFT_PREFIX = "Draft:"
_DRAFT_NOTES = ("marked this merge request as **ready**", "marked this merge request as **draft**")


class Identified(BaseModel):
    id: int | str


class GitLabUser(BaseModel):
    username: str


class GitLabAccess(BaseModel):
    access_level: int


class GitLabProject(BaseModel):
    path_with_namespace: str
    permissions: dict[str, GitLabAccess | None] | None = None

    @property
    def may_push(self) -> bool:
        # Administrators, and members through a shared group, are given no level here.
        levels = [access.access_level for access in (self.permissions or {}).values() if access]
        return max(levels, default=DEVELOPER) >= DEVELOPER


class GitLabTicket(BaseModel):
    iid: int
    web_url: str
    title: str
    description: str | None = None
    author: GitLabUser
    state: str

    def as_issue(self) -> Issue:
        state = _STATES.get(self.state, IssueState.OPEN)
        return Issue(self.iid, self.web_url, self.title, self.description or "", self.author.username, state)


class Pipeline(BaseModel):
    id: int
    project_id: int


class PipelineJob(BaseModel):
    id: int
    name: str
    status: str
    web_url: str


class MergeRequest(GitLabTicket):
    source_branch: str
    target_branch: str
    source_project_id: int | None
    target_project_id: int
    sha: str | None
    draft: bool = False
    allow_collaboration: bool | None = None
    diff_refs: dict[str, str | None] | None = None
    head_pipeline: Pipeline | None = None

    def as_pull_request(self) -> PullRequest:
        return PullRequest(
            **vars(self.as_issue()),
            base=self.target_branch,
            branch=self.source_branch,
            head=self.sha or "",
            head_ref=f"refs/merge-requests/{self.iid}/head",
            is_draft=self.draft,
            is_from_fork=self.source_project_id != self.target_project_id,
        )


class GitLabPosition(BaseModel):
    new_path: str | None = None
    new_line: int | None = None
    old_line: int | None = None


class GitLabNote(BaseModel):
    body: str
    author: GitLabUser
    system: bool = False
    position: GitLabPosition | None = None

    def as_comment(self) -> ForgeComment:
        at = self.position
        place = f"{at.new_path}:{at.new_line or at.old_line or ''}".rstrip(":") if at else ""
        return ForgeComment(self.author.username, self.body, place)


class GitLab:
    HEADERS: ClassVar[Mapping[str, str]] = {}
    SIZE_PARAMETER: ClassVar[str] = "per_page"
    REVIEWS_EARLIER_COMMITS: ClassVar[bool] = False

    def __init__(self, api: Api, address: ForgeAddress) -> None:
        self.address = address
        self._api = api
        self._project = f"/projects/{quote(address.repo, safe='')}"
        self._requests = f"{self._project}/merge_requests"

    async def may_push(self) -> bool:
        return (await self._api.get(GitLabProject, self._project)).may_push

    async def pull_request(self, number: int) -> PullRequest:
        request = await self._api.get(MergeRequest, f"{self._requests}/{number}")
        pull = request.as_pull_request()
        if not (pull.is_from_fork and request.allow_collaboration and request.source_project_id):
            return pull
        try:
            fork = await self._api.get(GitLabProject, f"/projects/{request.source_project_id}")
        except ForgeError as error:
            # A private fork is hidden, though its merge request is not.
            if error.status in (403, 404):
                return pull
            raise
        return replace(pull, editable_fork=fork.path_with_namespace)

    async def pull_requests(self, page: int) -> ForgePage[PullRequest]:
        found = await self._api.page(MergeRequest, self._requests, page, state="opened")
        return ForgePage([each.as_pull_request() for each in found.items], found.has_more)

    async def find(self, branch: str) -> PullRequest | None:
        found = await self._api.page(MergeRequest, self._requests, 1, source_branch=branch, state="all")
        own = [pull for each in found.items if not (pull := each.as_pull_request()).is_from_fork]
        return max(own, key=lambda pull: (pull.state is IssueState.OPEN, pull.number), default=None)

    async def open(self, opening: NewPullRequest) -> PullRequest:
        request = await self._api.send(
            MergeRequest,
            "POST",
            self._requests,
            source_branch=opening.branch,
            target_branch=opening.base,
            title=f"{DRAFT_PREFIX} {opening.title}" if opening.draft else opening.title,
            description=opening.body,
        )
        return request.as_pull_request()

    async def set_body(self, number: int, body: str) -> None:
        await self._api.send(MergeRequest, "PUT", f"{self._requests}/{number}", description=body)

    async def was_ever_ready(self, number: int) -> bool:
        """GitLab notes each change between draft and ready, and not how a merge request opened."""
        notes = self._api.each(GitLabNote, f"{self._requests}/{number}/notes")
        return any([note.system and note.body.startswith(_DRAFT_NOTES) async for note in notes])

    async def mark_ready(self, number: int) -> PullRequest:
        path = f"{self._requests}/{number}"
        request = await self._api.get(MergeRequest, path)
        if (title := without_prefix(request.title, DRAFT_PREFIX)) != request.title:
            request = await self._api.send(MergeRequest, "PUT", path, title=title)
        return request.as_pull_request()

    async def issue(self, number: int) -> Issue:
        return (await self._api.get(GitLabTicket, f"{self._project}/issues/{number}")).as_issue()

    async def issues(self, page: int) -> ForgePage[Issue]:
        found = await self._api.page(GitLabTicket, f"{self._project}/issues", page, state="opened")
        return ForgePage([each.as_issue() for each in found.items], found.has_more)

    async def issue_comments(self, number: int, page: int) -> ForgePage[ForgeComment]:
        return await self._notes(f"{self._project}/issues/{number}", page)

    async def review_comments(self, number: int, page: int) -> ForgePage[ForgeComment]:
        return await self._notes(f"{self._requests}/{number}", page)

    async def jobs(self, pull: PullRequest, page: int) -> ForgePage[CiJob]:
        request = await self._api.get(MergeRequest, f"{self._requests}/{pull.number}")
        if not (pipeline := request.head_pipeline):
            return ForgePage([], False)
        path = f"/projects/{pipeline.project_id}/pipelines/{pipeline.id}/jobs"
        found = await self._api.page(PipelineJob, path, page)
        # A fork's pipeline runs in the fork, whose logs are not this project's to ask for.
        is_own = pipeline.project_id == request.target_project_id
        jobs = [CiJob(job.name, job.status, job.id if is_own else None, job.web_url) for job in found.items]
        return ForgePage(jobs, found.has_more)

    async def log(self, log_id: int) -> bytes:
        return await self._api.tail(f"{self._project}/jobs/{log_id}/trace")

    async def post_review(self, number: int, review: ForgeReview) -> None:
        """A review is several notes here, so each has a mark of its own."""
        path = f"{self._requests}/{number}"
        posted = "".join([note.body async for note in self._api.each(GitLabNote, f"{path}/notes")])
        request = await self._api.get(MergeRequest, path)
        # Lines of an earlier commit may be other lines by now.
        refs = request.diff_refs if request.sha == review.commit else None
        for part, remark in enumerate(review.remarks, 1):
            if review.mark(part) not in posted:
                await self._discuss(path, replace(remark, body=f"{remark.body}\n\n{review.mark(part)}"), refs)
        if review.mark() not in posted:
            await self._api.send(
                Identified, "POST", f"{path}/notes", body=f"{review.body}\n\n{review.mark()}"
            )

    async def _discuss(self, path: str, remark: Remark, refs: Mapping[str, str | None] | None) -> None:
        if refs:
            place = {"old_path": remark.old_path, "new_path": remark.path, "new_line": remark.line}
            unchanged = {"old_line": remark.old_line} if remark.old_line else {}
            position = {"position_type": "text", **refs, **place, **unchanged}
            try:
                await self._api.send(
                    Identified, "POST", f"{path}/discussions", body=remark.body, position=position
                )
                return
            except ForgeError as error:
                # Its diff can be smaller than git's, and the other notes may be posted already.
                if error.status != 400:
                    raise
        await self._api.send(Identified, "POST", f"{path}/discussions", body=remark.with_place)

    async def _notes(self, path: str, page: int) -> ForgePage[ForgeComment]:
        found = await self._api.page(GitLabNote, f"{path}/notes", page, sort="asc")
        return ForgePage([note.as_comment() for note in found.items if not note.system], found.has_more)
