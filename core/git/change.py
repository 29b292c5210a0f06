"""What a thread has changed: the one idea that its list, diff, checks and push share.

Stored in events: add fields with defaults, and rename nothing.
"""

import hashlib
from enum import StrEnum

from pydantic import BaseModel

from core.git.mirror import Base


class Why(StrEnum):
    IGNORED = "ignored"
    FILTERED = "filtered"
    UNADDABLE = "unaddable"
    WORKTREE = "worktree"
    BRANCH = "branch"
    STASH = "stash"
    HISTORY = "history"
    INDEX = "index"


class LeftOut(BaseModel, frozen=True):
    """Something that the agent made, and that is no part of the change."""

    why: Why
    name: str = ""


class Change(BaseModel, frozen=True):
    tree: str
    """The files, as `git add --all` would stage them."""
    head: str
    """The checkout's HEAD."""
    branch: str | None
    """The local branch. None if HEAD is detached."""
    base: Base
    """The branch that the change is for, and the newest commit of it that the change has."""
    upstream: tuple[str, ...]
    """The newest commits under the change that the origin has. The first is the one that it started from."""
    since: str
    """The commit or tree that the diff starts from: the base, with the other branches that were merged."""
    commits: int = 0
    """The agent's own, which are not pushed yet."""
    line: str | None = None
    """Which of the thread's pushed branches it continues, if any."""
    merging: tuple[str, ...] = ()
    """What an uncommitted merge takes in."""
    unfinished: str = ""
    """What git is in the middle of, such as "rebase"."""
    left_out: tuple[LeftOut, ...] = ()
    unfiltered: tuple[str, str] | None = None
    """A tree that lacks files for want of their filter, and the same with them, for rebuilding."""
    is_measured: bool = False
    """False if only its files are known for sure, as in format 0001."""

    @classmethod
    def none_on(cls, base: Base) -> "Change":
        """A fresh checkout."""
        at = base.commit
        return cls(tree=at, head=at, branch=base.branch, base=base, upstream=(at,), since=at)

    def but(self, **fields: object) -> "Change":
        return self.model_copy(update=fields)

    @property
    def files(self) -> str:
        return self.unfiltered[1] if self.unfiltered and self.unfiltered[0] == self.tree else self.tree

    @property
    def position(self) -> tuple[str, str | None, tuple[str, ...]]:
        return self.head, self.branch, self.merging

    @property
    def key(self) -> str:
        """Ties a button or a card to these files and commits, on this base."""
        if not self.is_measured:
            return self.tree
        commits = [self.head, *self.merging] if self.commits or self.merging else []
        named = [self.tree, self.base.branch, self.base.commit, self.since, *commits]
        return hashlib.sha256(" ".join(named).encode()).hexdigest()[:40]
