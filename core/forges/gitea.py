"""Gitea."""

from typing import ClassVar

from pydantic import BaseModel, RootModel

from core.forges.api import PAGE_SIZE
from core.forges.descriptions import has_prefix
from core.forges.github_compatible import Authored, GitHubCompatible, Pull, SubmittedReview
from core.forges.records import CiJob, ForgeComment, ForgePage, NewPullRequest, PullRequest, Remark


class _ReviewComment(Authored):
    path: str
    position: int
    original_position: int


class _TimelineComment(BaseModel):
    type: str
    new_title: str = ""


class _Timeline(RootModel[list[_TimelineComment] | None]):
    pass


class Gitea(GitHubCompatible):
    SIZE_PARAMETER: ClassVar[str] = "limit"
    DRAFT_PREFIX: ClassVar[str] = "WIP:"

    async def find(self, branch: str) -> PullRequest | None:
        """Gitea can't filter by branch, so of the closed ones this sees only the latest."""
        path = f"{self._repo}/pulls"
        pulls = [pull async for pull in self._api.each(Pull, path, state="open")]
        pulls += (await self._api.page(Pull, path, 1, state="closed", sort="recentupdate")).items
        own = [pull for pull in map(self._read, pulls) if pull.branch == branch and not pull.is_from_fork]
        return max(own, key=lambda pull: (pull.state == "open", pull.number), default=None)

    async def open(self, opening: NewPullRequest) -> PullRequest:
        title = f"{self.DRAFT_PREFIX} {opening.title}" if opening.draft else opening.title
        fields = {"head": opening.branch, "base": opening.base, "title": title, "body": opening.body}
        return self._read(await self._api.send(Pull, "POST", f"{self._repo}/pulls", **fields))

    async def was_ever_ready(self, number: int) -> bool:
        # Asked for a page, Gitea gives that page's size as the total. Otherwise it gives all, or null.
        path = f"{self._repo}/issues/{number}/timeline"
        timeline = (await self._api.get(_Timeline, path)).root or []
        titles = (each.new_title for each in timeline if each.type == "change_title")
        return not all(has_prefix(title, self.DRAFT_PREFIX) for title in titles)

    async def issue_comments(self, number: int, page: int) -> ForgePage[ForgeComment]:
        # This list has no pages of its own.
        found = await self._api.get(list[Authored], f"{self._repo}/issues/{number}/comments")
        shown = found[(page - 1) * PAGE_SIZE : page * PAGE_SIZE]
        return ForgePage(
            [ForgeComment(each.author, each.body or "") for each in shown], len(found) > page * PAGE_SIZE
        )

    async def review_comments(self, number: int, page: int) -> ForgePage[ForgeComment]:
        path, comments = f"{self._repo}/pulls/{number}/reviews", []
        reviews = await self._api.page(SubmittedReview, path, page)
        for review in reviews.items:
            comments.append(review.as_comment())
            if review.comments_count:
                comments += [
                    ForgeComment(
                        each.author, each.body or "", f"{each.path}:{each.position or each.original_position}"
                    )
                    for each in await self._api.get(list[_ReviewComment], f"{path}/{review.id}/comments")
                ]
        talk = await self.issue_comments(number, page)
        return ForgePage([*comments, *talk.items], reviews.has_more or talk.has_more)

    async def jobs(self, pull: PullRequest, page: int) -> ForgePage[CiJob]:
        statuses = await self._statuses(pull.head, page)
        actions = await self._actions(pull.head) if page == 1 else []
        return ForgePage([*actions, *statuses.items], statuses.has_more)

    def _write_remark(self, remark: Remark) -> dict[str, object]:
        return {"path": remark.path, "new_position": remark.line, "body": remark.body}
