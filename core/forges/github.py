"""GitHub and GitHub Enterprise."""

from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar

from pydantic import BaseModel, Field

from core.forges.api import LONGEST_COMPLAINT, ForgeError
from core.forges.descriptions import has_prefix
from core.forges.github_compatible import Authored, GitHubCompatible, Pull, SubmittedReview, WorkflowRun
from core.forges.records import CiJob, ForgeComment, ForgePage, NewPullRequest, PullRequest, Remark

_MARK_READY = (
    "mutation($id: ID!) { markPullRequestReadyForReview(input: {pullRequestId: $id}) "
    "{ pullRequest { isDraft } } }"
)


class _LineComment(Authored):
    path: str
    line: int | None = None
    original_line: int | None = None

    def as_comment(self) -> ForgeComment:
        place = f"{self.path}:{self.line}" if self.line else f"{self.path}:{self.original_line}, outdated"
        return ForgeComment(
            self.author, self.body or "", place if self.line or self.original_line else self.path
        )


class _App(BaseModel):
    slug: str = ""


class _CheckRun(WorkflowRun):
    app: _App | None = None
    details_url: str | None = None

    def as_job(self) -> CiJob:
        # Only for Actions is a check run's id also the id of a job.
        log_id = self.id if self.app and self.app.slug == "github-actions" else None
        return CiJob(self.name, self.conclusion or self.status, log_id, self.details_url or "")


class _CheckRuns(BaseModel):
    check_runs: list[_CheckRun]


class _Rename(BaseModel):
    old: str = Field(alias="from")
    to: str


class _TimelineEvent(BaseModel):
    event: str | None = None
    rename: _Rename | None = None


class _Problem(BaseModel):
    message: str


class _Mutated(BaseModel):
    errors: list[_Problem] = []


class GitHub(GitHubCompatible):
    HEADERS: ClassVar[Mapping[str, str]] = {
        "Accept": "application/vnd.github+json",
        "X-GitHub-Api-Version": "2022-11-28",
    }
    DRAFT_PREFIX: ClassVar[str] = "Draft:"
    """For repositories whose plan has no drafts."""

    async def find(self, branch: str) -> PullRequest | None:
        head = f"{self.address.repo.partition('/')[0]}:{branch}"
        found = await self._api.page(Pull, f"{self._repo}/pulls", 1, head=head, state="all")
        own = [
            pull for pull in map(self._read, found.items) if pull.branch == branch and not pull.is_from_fork
        ]
        return max(own, key=lambda pull: (pull.state == "open", pull.number), default=None)

    async def open(self, opening: NewPullRequest) -> PullRequest:
        fields = {"head": opening.branch, "base": opening.base, "title": opening.title, "body": opening.body}
        try:
            pull = await self._api.send(Pull, "POST", f"{self._repo}/pulls", **fields, draft=opening.draft)
        except ForgeError as error:
            if "draft pull requests are not supported" not in str(error).lower():
                raise
            fields["title"] = f"{self.DRAFT_PREFIX} {opening.title}"
            pull = await self._api.send(Pull, "POST", f"{self._repo}/pulls", **fields)
        return self._read(pull)

    async def was_ever_ready(self, number: int) -> bool:
        async for each in self._api.each(_TimelineEvent, f"{self._repo}/issues/{number}/timeline"):
            titles = (each.rename.old, each.rename.to) if each.rename else ()
            is_toggled = len({has_prefix(title, self.DRAFT_PREFIX) for title in titles}) > 1
            if is_toggled or each.event in ("ready_for_review", "convert_to_draft"):
                return True
        return False

    async def mark_ready(self, number: int) -> PullRequest:
        pull = await self._api.get(Pull, f"{self._repo}/pulls/{number}")
        if not pull.draft:
            return await super().mark_ready(number)
        # Only GraphQL can. On GitHub Enterprise it is at /api/graphql, beside /api/v3.
        beside = replace(self._api, url=self._api.url.removesuffix("/v3"))
        variables = {"id": pull.node_id}
        answer = await beside.send(_Mutated, "POST", "/graphql", query=_MARK_READY, variables=variables)
        # It refuses with HTTP 200.
        if answer.errors:
            said = " ".join(answer.errors[0].message.split())[:LONGEST_COMPLAINT].rstrip(".")
            raise ForgeError(
                f"GitHub refused ({said}). Check that {self._api.credentials} may write contents "
                "and pull requests."
            )
        return replace(self._read(pull), is_draft=False)

    async def issue_comments(self, number: int, page: int) -> ForgePage[ForgeComment]:
        found = await self._api.page(Authored, f"{self._repo}/issues/{number}/comments", page)
        return ForgePage([ForgeComment(each.author, each.body or "") for each in found.items], found.has_more)

    async def review_comments(self, number: int, page: int) -> ForgePage[ForgeComment]:
        reviews = await self._api.page(SubmittedReview, f"{self._repo}/pulls/{number}/reviews", page)
        on_lines = await self._api.page(_LineComment, f"{self._repo}/pulls/{number}/comments", page)
        talk = await self.issue_comments(number, page)
        comments = [*(each.as_comment() for each in reviews.items), *(c.as_comment() for c in on_lines.items)]
        return ForgePage([*comments, *talk.items], reviews.has_more or on_lines.has_more or talk.has_more)

    async def jobs(self, pull: PullRequest, page: int) -> ForgePage[CiJob]:
        runs, statuses = await self._check_runs(pull.head, page), await self._statuses(pull.head, page)
        return ForgePage([*runs.items, *statuses.items], runs.has_more or statuses.has_more)

    async def _check_runs(self, commit: str, page: int) -> ForgePage[CiJob]:
        try:
            runs, has_more = await self._api.paged(
                _CheckRuns, f"{self._repo}/commits/{commit}/check-runs", page
            )
        except ForgeError as error:
            # A fine-grained token can't be given the Checks permission.
            if "not accessible by personal access token" not in str(error):
                raise
            return ForgePage(await self._actions(commit) if page == 1 else [], False)
        return ForgePage([run.as_job() for run in runs.check_runs], has_more)

    def _write_remark(self, remark: Remark) -> dict[str, object]:
        return {"path": remark.path, "line": remark.line, "side": "RIGHT", "body": remark.body}
