"""Where a session starts, and what becomes of its files."""

from enum import StrEnum
from typing import Literal

from pydantic import BaseModel

from core.event import Event
from core.git.change import Change, LeftOut
from core.git.mirror import Base
from core.sessions.events.subagents import Assignment


class SkillSource(StrEnum):
    BUILT_IN = "built in"
    OPERATOR = "operator"
    REPOSITORY = "repository"


class Skill(BaseModel, frozen=True):
    """One of the skills that a session began with."""

    name: str
    description: str
    source: SkillSource
    folder: str
    """Within its source."""
    tree: str = ""
    """In a repository, git's id of that folder."""


class SessionPrepared(Event, frozen=True):
    kind: Literal["session_prepared"] = "session_prepared"
    branch: str
    commit: str
    instructions: str
    target: str | None = None
    """Set when `commit` is not on a branch of the project's own: the branch that the work is for."""
    merge_base: str | None = None
    skills: tuple[Skill, ...] = ()
    assignment: Assignment | None = None
    """Set in a sub-agent's session."""

    @property
    def base_branch(self) -> str:
        return self.target or self.branch

    @property
    def start(self) -> Change:
        """The checkout as it is first made."""
        fresh = Change.none_on(Base(self.base_branch, self.merge_base or self.commit))
        return fresh.but(tree=self.commit, head=self.commit, branch=self.branch, upstream=(self.commit,))


class SnapshotTaken(Event, frozen=True):
    kind: Literal["snapshot_taken"] = "snapshot_taken"
    tree: str
    change: Change | None = None
    before_run: str | None = None
    """The files as the run found them, moved to the change's base: the run's own change starts here."""
    outputs_wait: bool = False
    """It was taken in mid-run, and the output files are still to be attached."""


class FilesLeftOut(Event, frozen=True):
    """The agent has been told that these are no part of the change."""

    kind: Literal["files_left_out"] = "files_left_out"
    files: tuple[LeftOut, ...]


class ChangeExplained(Event, frozen=True):
    """The agent and the thread have been told this change's base, and what it leaves out."""

    kind: Literal["change_explained"] = "change_explained"
    change: Change
    passing: tuple[str, ...] = ()
    """Files that only its commits hold."""
    notes: tuple[str, ...] = ()
    """For the run's result."""


class Inherited(Event, frozen=True):
    """A fork's change holds what its source pushed. That branch stays the source's."""

    kind: Literal["inherited"] = "inherited"
    line: str
    base: str
    commit: str
    local: str | None


class Undone(Event, frozen=True):
    kind: Literal["undone"] = "undone"
    tree: str
    before: Change | None = None
    after: Change | None = None
    """What it found and what it left, for a redo. Format 0001 has neither."""
    overwritten: tuple[str, ...] = ()
    """Ignored files that the earlier snapshot has. The agent's home has a copy of each."""


class Redone(Event, frozen=True):
    kind: Literal["redone"] = "redone"
    undo_run: str
    change: Change


class CheckoutPutAway(Event, frozen=True):
    kind: Literal["checkout_put_away"] = "checkout_put_away"
    commits: tuple[str, ...] = ()
    """What its own branches, stashes and reflogs name, which the mirror must keep."""


class CheckoutTooLarge(Event, frozen=True):
    """Putting it away would drop files that can't be made again."""

    kind: Literal["checkout_too_large"] = "checkout_too_large"
    text: str
    days: int
    """How long people have to act."""


class Patch(BaseModel, frozen=True):
    name: str
    blob: str
    start: str | None
    """The commit that it applies to, unless it only adds files."""


class WorkHandedOver(Event, frozen=True):
    """The session is due to be deleted, with work that was never pushed."""

    kind: Literal["work_handed_over"] = "work_handed_over"
    text: str
    days: int
    """How long people have to act."""
    patches: tuple[Patch, ...] = ()


class CheckoutRebuilt(Event, frozen=True):
    kind: Literal["checkout_rebuilt"] = "checkout_rebuilt"
    text: str
    snapshot_lost: bool


class OutputSaved(Event, frozen=True):
    kind: Literal["output_saved"] = "output_saved"
    name: str
    sha256: str
    blob: str | None
    """None when the file was past a limit and was left where it is."""
