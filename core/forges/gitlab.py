"""GitLab, where a pull request is a merge request."""

from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar
from urllib.parse import quote

from core.forges.address import Address
from core.forges.api import Api, ForgeError
from core.forges.draft_titles import without_prefix
from core.forges.gitlab_payloads import Identified, MergeRequest, Note, PipelineJob, Project, Ticket
from core.forges.records import Comment, Issue, Job, Opening, Page, PullRequest, Remark, Review, State

DRAFT_PREFIX = "Draft:"
_DRAFT_NOTES = ("marked this merge request as **ready**", "marked this merge request as **draft**")


class GitLab:
    HEADERS: ClassVar[Mapping[str, str]] = {}
    SIZE_PARAMETER: ClassVar[str] = "per_page"
    REVIEWS_EARLIER_COMMITS: ClassVar[bool] = False

    def __init__(self, api: Api, address: Address) -> None:
        self.address = address
        self._api = api
        self._project = f"/projects/{quote(address.repo, safe='')}"
        self._requests = f"{self._project}/merge_requests"

    async def may_push(self) -> bool:
        return (await self._api.get(Project, self._project)).may_push

    async def pull_request(self, number: int) -> PullRequest:
        request = await self._api.get(MergeRequest, f"{self._requests}/{number}")
        pull = request.as_pull_request()
        if not (pull.is_from_fork and request.allow_collaboration and request.source_project_id):
            return pull
        try:
            fork = await self._api.get(Project, f"/projects/{request.source_project_id}")
        except ForgeError as error:
            # A private fork is hidden, though its merge request is not.
            if error.status in (403, 404):
                return pull
            raise
        return replace(pull, editable_fork=fork.path_with_namespace)

    async def pull_requests(self, page: int) -> Page[PullRequest]:
        found = await self._api.page(MergeRequest, self._requests, page, state="opened")
        return Page([each.as_pull_request() for each in found.items], found.has_more)

    async def find(self, branch: str) -> PullRequest | None:
        found = await self._api.page(MergeRequest, self._requests, 1, source_branch=branch, state="all")
        own = [pull for each in found.items if not (pull := each.as_pull_request()).is_from_fork]
        return max(own, key=lambda pull: (pull.state is State.OPEN, pull.number), default=None)

    async def open(self, opening: Opening) -> PullRequest:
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
        notes = self._api.each(Note, f"{self._requests}/{number}/notes")
        return any([note.system and note.body.startswith(_DRAFT_NOTES) async for note in notes])

    async def mark_ready(self, number: int) -> PullRequest:
        path = f"{self._requests}/{number}"
        request = await self._api.get(MergeRequest, path)
        if (title := without_prefix(request.title, DRAFT_PREFIX)) != request.title:
            request = await self._api.send(MergeRequest, "PUT", path, title=title)
        return request.as_pull_request()

    async def issue(self, number: int) -> Issue:
        return (await self._api.get(Ticket, f"{self._project}/issues/{number}")).as_issue()

    async def issues(self, page: int) -> Page[Issue]:
        found = await self._api.page(Ticket, f"{self._project}/issues", page, state="opened")
        return Page([each.as_issue() for each in found.items], found.has_more)

    async def issue_comments(self, number: int, page: int) -> Page[Comment]:
        return await self._notes(f"{self._project}/issues/{number}", page)

    async def review_comments(self, number: int, page: int) -> Page[Comment]:
        return await self._notes(f"{self._requests}/{number}", page)

    async def jobs(self, pull: PullRequest, page: int) -> Page[Job]:
        request = await self._api.get(MergeRequest, f"{self._requests}/{pull.number}")
        if not (pipeline := request.head_pipeline):
            return Page([], False)
        path = f"/projects/{pipeline.project_id}/pipelines/{pipeline.id}/jobs"
        found = await self._api.page(PipelineJob, path, page)
        # A fork's pipeline runs in the fork, whose logs are not this project's to ask for.
        is_own = pipeline.project_id == request.target_project_id
        jobs = [Job(job.name, job.status, job.id if is_own else None, job.web_url) for job in found.items]
        return Page(jobs, found.has_more)

    async def log(self, log_id: int) -> bytes:
        return await self._api.tail(f"{self._project}/jobs/{log_id}/trace")

    async def post_review(self, number: int, review: Review) -> None:
        """A review is several notes here, so each has a mark of its own."""
        path = f"{self._requests}/{number}"
        posted = "".join([note.body async for note in self._api.each(Note, f"{path}/notes")])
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

    async def _notes(self, path: str, page: int) -> Page[Comment]:
        found = await self._api.page(Note, f"{path}/notes", page, sort="asc")
        return Page([note.as_comment() for note in found.items if not note.system], found.has_more)
