"""Rounds of checks, the acceptance of changed tests, and what is shown with a result."""

from typing import Literal

from pydantic import BaseModel

from core.event import Event
from core.policy.actors import Actor
from core.policy.approvals import ApprovalRequirement
from core.sessions.verdicts import ChangedTests, Report


class ChecksStarted(Event, frozen=True):
    kind: Literal["checks_started"] = "checks_started"
    tree: str
    names: tuple[str, ...]
    round: int
    allowed_because: str


class ChecksFinished(Event, frozen=True):
    kind: Literal["checks_finished"] = "checks_finished"
    report: Report


class ReworkRequested(Event, frozen=True):
    kind: Literal["rework_requested"] = "rework_requested"
    round: int
    most_rounds: int
    signature: str
    """The same for the same failures."""
    had_old_failures: bool
    cause: str = ""
    """What failed, in one line for people."""


class Acceptors(BaseModel, frozen=True):
    """Who could accept a result's changed tests when it was made. A click is judged anew."""

    demands: tuple[ApprovalRequirement, ...] = ()
    requesters: tuple[str, ...] = ()
    denied: str = ""
    """Why nobody can."""


class ChangedTestsVoted(Event, frozen=True):
    kind: Literal["changed_tests_voted"] = "changed_tests_voted"
    changes_id: str
    actor: Actor


class ChangedTestsRefused(Event, frozen=True):
    """Someone tried to accept them, and it didn't count."""

    kind: Literal["changed_tests_refused"] = "changed_tests_refused"
    changes_id: str
    actor: Actor
    reason: str


class ChangedTestsAccepted(Event, frozen=True):
    """Written once everyone whom the project's rules ask for has agreed."""

    kind: Literal["changed_tests_accepted"] = "changed_tests_accepted"
    changes: ChangedTests
    by: tuple[Actor, ...]


class EvidenceKept(Event, frozen=True):
    kind: Literal["evidence_kept"] = "evidence_kept"
    tree: str
    blob: str


class Diagram(BaseModel, frozen=True):
    lines: tuple[int, int]
    """Of the answer, as a slice."""
    source: str
    blob: str


class DiagramsDrawn(Event, frozen=True):
    kind: Literal["diagrams_drawn"] = "diagrams_drawn"
    diagrams: tuple[Diagram, ...]
