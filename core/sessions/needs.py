"""What a parked run needs from a person. Stored, so part of the log's format."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BaseModel, Field, TypeAdapter

from core.policy.approvals import ApprovalRequirement
from core.policy.effects import Intent
from core.policy.grants import Grant
from core.sessions.verdicts import Shot


class Spending(BaseModel, frozen=True):
    steps: int = 0
    seconds: float = 0
    usd: float = 0
    unpriced_calls: int = 0
    """Model calls that `usd`, if it has any, leaves out because they have no known price."""


class Approval(BaseModel, frozen=True):
    kind: Literal["approval"] = "approval"
    call_id: str
    intent: Intent
    title: str
    preview: str
    basis: str
    demands: tuple[ApprovalRequirement, ...]
    grantable: tuple[Grant, ...] = ()
    unconfined: bool = False
    pictures: tuple[Shot, ...] = ()
    """To be shown with the preview."""


class Question(BaseModel, frozen=True):
    kind: Literal["question"] = "question"
    call_id: str
    text: str
    options: tuple[str, ...] = ()
    multiple: bool = False


class MoreBudget(BaseModel, frozen=True):
    kind: Literal["budget"] = "budget"
    limit: str
    """The limit that was reached, in words."""
    daily: bool
    spent: Spending
    """The next budget counts from here."""
    demands: tuple[ApprovalRequirement, ...]


@dataclass(frozen=True)
class Subagents:
    """No `Need`, because nobody decides it: it has no card, no row but the run's, and no expiry."""

    session_ids: tuple[str, ...]


Need = Annotated[Approval | Question | MoreBudget, Field(discriminator="kind")]
parse_need = TypeAdapter[Need](Need).validate_python
