"""The parts of GitLab's answers that are used."""

from pydantic import BaseModel

from core.forges.records import Comment, Issue, PullRequest, State

DEVELOPER = 30
_STATES = {"merged": State.MERGED, "closed": State.CLOSED}


class Identified(BaseModel):
    id: int | str


class User(BaseModel):
    username: str


class Access(BaseModel):
    access_level: int


class Project(BaseModel):
    path_with_namespace: str
    permissions: dict[str, Access | None] | None = None

    @property
    def may_push(self) -> bool:
        # Administrators, and members through a shared group, are given no level here.
        levels = [access.access_level for access in (self.permissions or {}).values() if access]
        return max(levels, default=DEVELOPER) >= DEVELOPER


class Ticket(BaseModel):
    iid: int
    web_url: str
    title: str
    description: str | None = None
    author: User
    state: str

    def as_issue(self) -> Issue:
        state = _STATES.get(self.state, State.OPEN)
        return Issue(self.iid, self.web_url, self.title, self.description or "", self.author.username, state)


class Pipeline(BaseModel):
    id: int
    project_id: int


class PipelineJob(BaseModel):
    id: int
    name: str
    status: str
    web_url: str


class MergeRequest(Ticket):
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


class Position(BaseModel):
    new_path: str | None = None
    new_line: int | None = None
    old_line: int | None = None


class Note(BaseModel):
    body: str
    author: User
    system: bool = False
    position: Position | None = None

    def as_comment(self) -> Comment:
        at = self.position
        place = f"{at.new_path}:{at.new_line or at.old_line or ''}".rstrip(":") if at else ""
        return Comment(self.author.username, self.body, place)
