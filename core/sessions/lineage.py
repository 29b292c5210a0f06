"""Which commits a session's files are built on, and where they were last pushed."""

from dataclasses import dataclass, field

from core.sessions.events import CheckoutRebuilt, SessionPrepared
from core.sessions.history import History
from core.sessions.pull_events import (
    BranchAdopted,
    Destination,
    Merged,
    Pushed,
    PushedUndescribed,
    PushForbidden,
)


@dataclass
class Lineage:
    parents: tuple[str, ...] = ()
    destination: Destination | None = None
    branch_head: str | None = None
    """The latest commit of that branch that the files include."""
    forbidden: set[int] = field(default_factory=set)


def lineage_of(history: History) -> Lineage:
    lineage, base = Lineage(), ""
    for entry in history.entries:
        match event := entry.event:
            case SessionPrepared():
                base, lineage.parents = event.commit, lineage.parents or (event.commit,)
            case BranchAdopted() | Pushed():
                lineage.parents, lineage.branch_head = (event.commit,), event.commit
                lineage.destination = event.destination
            case PushedUndescribed():
                # Or the next push would take it for someone else's, and conflict with it.
                lineage.parents = (event.commit,)
            case Merged():
                lineage.parents, lineage.branch_head = event.parents, event.branch_head or lineage.branch_head
            case PushForbidden():
                lineage.forbidden.add(event.number)
            case CheckoutRebuilt(snapshot_lost=True):
                # The files no longer hold what was pushed, and the next push must not take that back.
                lineage.parents, lineage.branch_head = (base,), None
    return lineage
