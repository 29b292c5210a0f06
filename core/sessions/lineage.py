"""The branches that a session has pushed to, or started from. Work for another base gets another branch."""

from dataclasses import dataclass, field, replace

from core.git.change import Change
from core.git.measuring import ANY_BRANCH, Line, Measurer
from core.git.snapshots import Store
from core.sessions.events import (
    BranchAdopted,
    CheckoutRebuilt,
    Destination,
    Inherited,
    Merged,
    Pushed,
    PushedUndescribed,
    PushForbidden,
    SessionPrepared,
)
from core.sessions.history import FIRST_LINE, History


@dataclass(frozen=True)
class Branch:
    line: Line
    destination: Destination | None = None
    """Set once its pull request is known, or with no forge, once it is pushed."""
    pushed_to: Destination | None = None
    """Where the line's head is."""
    tree: str | None = None
    """As last pushed."""

    def unmerged_since(self, change: Change) -> str:
        """Once its pull request is merged: where the new work starts. The checkout may have caught up."""
        return change.upstream[0] if change.upstream == (self.line.head,) else change.since


@dataclass
class Lineage:
    home: str = ""
    """The branch that the session's work was for at first."""
    branches: dict[str, Branch] = field(default_factory=dict)
    """By the name of their line."""
    current: Branch | None = None
    """The one that the last snapshot continues."""
    made: set[str] = field(default_factory=set)
    """The commits that it has pushed."""
    forbidden: set[int] = field(default_factory=set)

    @property
    def destination(self) -> Destination | None:
        return self.current.destination if self.current else None

    @property
    def branch_head(self) -> str | None:
        return self.current.line.head if self.current else None

    def measurer(self, store: Store) -> Measurer:
        return Measurer(store, self.home, {name: each.line for name, each in self.branches.items()})

    def name_for(self, base: str) -> str:
        """Of a line that is yet to be pushed."""
        is_first = base == self.home and FIRST_LINE not in self.branches
        return FIRST_LINE if is_first else f"{base}/{len(self.branches)}"


def lineage_of(history: History) -> Lineage:
    lineage = Lineage()
    branches, first = lineage.branches, ""
    for entry in history.entries:
        match event := entry.event:
            case SessionPrepared():
                lineage.home, first = lineage.home or event.base_branch, event.branch
            case BranchAdopted():
                to = event.destination
                line = Line(lineage.home, event.commit, None if event.is_from_fork else to.branch, first)
                branches[FIRST_LINE] = Branch(line, to, to)
            case Inherited():
                branches[event.line] = Branch(Line(event.base, event.commit, local=event.local))
            case Pushed() | PushedUndescribed():
                _note_push(lineage, event)
            case Merged(branch_head=str(head)):
                name = event.change.line if event.change else FIRST_LINE
                if name is not None and (known := branches.get(name)):
                    branches[name] = replace(known, line=replace(known.line, head=head))
            case PushForbidden():
                lineage.forbidden.add(event.number)
            case CheckoutRebuilt(snapshot_lost=True):
                # The files no longer hold what was pushed, and the next push must not take that back.
                for name, each in branches.items():
                    branches[name] = replace(each, line=replace(each.line, head=None), tree=None)
    if history.change and history.change.line is not None:
        lineage.current = branches.get(history.change.line)
    return lineage


def _note_push(lineage: Lineage, event: Pushed | PushedUndescribed) -> None:
    change, to = event.change, event.destination
    name = (change and change.line) or FIRST_LINE
    known = lineage.branches.get(name)
    lineage.made.update(event.made if change else [event.commit])
    base, local = (change.base.branch, change.branch) if change else (lineage.home, ANY_BRANCH)
    line = Line(base, event.commit, to.branch if to and not to.fork else None, local)
    if isinstance(event, Pushed):
        lineage.branches[name] = Branch(line, to, to, event.tree)
    else:
        lineage.branches[name] = Branch(line, known.destination if known else None, to)
