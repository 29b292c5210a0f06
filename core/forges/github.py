"""GitHub and GitHub Enterprise."""

from collections.abc import Mapping
from typing import ClassVar

from pydantic import BaseModel

from core.forges.api import ForgeError
from core.forges.hublike import Authored, HubLike, Pull, Run, Verdict
from core.forges.records import Comment, Job, Opening, Page, PullRequest, Remark


class _LineComment(Authored):
    path: str
    line: int | None = None
    original_line: int | None = None

    def as_comment(self) -> Comment:
        place = f"{self.path}:{self.line}" if self.line else f"{self.path}:{self.original_line}, outdated"
        return Comment(self.author, self.body or "", place if self.line or self.original_line else self.path)


class _App(BaseModel):
    slug: str = ""


class _CheckRun(Run):
    app: _App | None = None
    details_url: str | None = None

    def as_job(self) -> Job:
        # Only for Actions is a check run's id also the id of a job.
        log_id = self.id if self.app and self.app.slug == "github-actions" else None
        return Job(self.name, self.conclusion or self.status, log_id, self.details_url or "")


class _CheckRuns(BaseModel):
    check_runs: list[_CheckRun]


class GitHub(HubLike):
    HEADERS: ClassVar[Mapping[str, str]] = {
        "Accept": "application/vnd.github+json",
        "X-GitHub-Api-Version": "2022-11-28",
    }

    async def find(self, branch: str) -> PullRequest | None:
        head = f"{self.address.repo.partition('/')[0]}:{branch}"
        found = await self._api.page(Pull, f"{self._repo}/pulls", 1, head=head, state="all")
        own = [
            pull for pull in map(self._read, found.items) if pull.branch == branch and not pull.is_from_fork
        ]
        return max(own, key=lambda pull: (pull.state == "open", pull.number), default=None)

    async def open(self, opening: Opening) -> PullRequest:
        fields = {"head": opening.branch, "base": opening.base, "title": opening.title, "body": opening.body}
        try:
            pull = await self._api.send(Pull, "POST", f"{self._repo}/pulls", **fields, draft=opening.draft)
        except ForgeError as error:
            if "draft pull requests are not supported" not in str(error).lower():
                raise
            fields["title"] = f"Draft: {opening.title}"
            pull = await self._api.send(Pull, "POST", f"{self._repo}/pulls", **fields)
        return self._read(pull)

    async def issue_comments(self, number: int, page: int) -> Page[Comment]:
        found = await self._api.page(Authored, f"{self._repo}/issues/{number}/comments", page)
        return Page([Comment(each.author, each.body or "") for each in found.items], found.has_more)

    async def review_comments(self, number: int, page: int) -> Page[Comment]:
        reviews = await self._api.page(Verdict, f"{self._repo}/pulls/{number}/reviews", page)
        on_lines = await self._api.page(_LineComment, f"{self._repo}/pulls/{number}/comments", page)
        talk = await self.issue_comments(number, page)
        comments = [*(each.as_comment() for each in reviews.items), *(c.as_comment() for c in on_lines.items)]
        return Page([*comments, *talk.items], reviews.has_more or on_lines.has_more or talk.has_more)

    async def jobs(self, pull: PullRequest, page: int) -> Page[Job]:
        runs, statuses = await self._check_runs(pull.head, page), await self._statuses(pull.head, page)
        return Page([*runs.items, *statuses.items], runs.has_more or statuses.has_more)

    async def _check_runs(self, commit: str, page: int) -> Page[Job]:
        try:
            runs, has_more = await self._api.paged(
                _CheckRuns, f"{self._repo}/commits/{commit}/check-runs", page
            )
        except ForgeError as error:
            # A fine-grained token can't be given the Checks permission.
            if "not accessible by personal access token" not in str(error):
                raise
            return Page(await self._actions(commit) if page == 1 else [], False)
        return Page([run.as_job() for run in runs.check_runs], has_more)

    def _write_remark(self, remark: Remark) -> dict[str, object]:
        return {"path": remark.path, "line": remark.line, "side": "RIGHT", "body": remark.body}
