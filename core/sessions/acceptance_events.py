"""The way to an acceptance of changed tests. Stored: add fields with defaults, and rename nothing."""

from typing import Literal

from pydantic import BaseModel

from core.policy.actors import Actor
from core.policy.approvals import ApprovalRequirement


class Acceptors(BaseModel, frozen=True):
    """Who could accept a result's changed tests when it was made. A click is judged anew."""

    demands: tuple[ApprovalRequirement, ...] = ()
    requesters: tuple[str, ...] = ()
    denied: str = ""
    """Why nobody can."""


class ChangedTestsVoted(BaseModel, frozen=True):
    kind: Literal["changed_tests_voted"] = "changed_tests_voted"
    changes_id: str
    actor: Actor


class ChangedTestsRefused(BaseModel, frozen=True):
    """Someone tried to accept them, and it didn't count."""

    kind: Literal["changed_tests_refused"] = "changed_tests_refused"
    changes_id: str
    actor: Actor
    reason: str


AcceptanceEvent = ChangedTestsVoted | ChangedTestsRefused
