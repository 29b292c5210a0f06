"""What the API answers with. Clients share these, so this imports nothing of the service."""

from datetime import datetime
from typing import Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field

T = TypeVar("T")
Status = Literal["queued", "running", "waiting", "done", "failed", "cancelled"]
Verdict = Literal["passed", "failed", "no_new_failures", "unverified"]
WaitKind = Literal["approval", "question", "budget"]
WaitStatus = Literal["pending", "approved", "answered", "denied", "expired", "withdrawn"]


class Payload(BaseModel):
    model_config = ConfigDict(
        frozen=True, use_attribute_docstrings=True, json_schema_serialization_defaults_required=True
    )


class Problem(Payload):
    """An error, as RFC 9457 has it."""

    title: str
    status: int
    detail: str
    """One line: the cause and the next move."""


class Page(Payload, Generic[T]):
    items: list[T]
    next: str | None = None
    """Pass it as `after` for the next page. Null on the last."""


class Usage(Payload):
    steps: int
    seconds: float
    input_tokens: int
    """Includes the cached ones."""
    cached_tokens: int
    output_tokens: int
    usd: float | None
    """Null when the model has no known price."""


class Wait(Payload):
    """Something that a run needs from a person."""

    id: str
    kind: WaitKind
    status: WaitStatus
    session_id: str
    run_id: str
    title: str
    """The step to approve, the question, or the limit that was reached."""
    tool: str | None = None
    preview: str = ""
    """Exactly what an approval covers, such as the command or the diff."""
    reasons: list[str] = Field(default_factory=list)
    """Why it asks."""
    unconfined: bool = False
    """There is no sandbox, so the command would run on the host."""
    approvals_needed: int = 0
    approved_by: list[str] = Field(default_factory=list)
    options: list[str] = Field(default_factory=list)
    multiple: bool = False
    """Whether several of the options may be chosen."""
    created_at: datetime
    expires_at: datetime


class Run(Payload):
    id: str
    session_id: str
    project: str
    status: Status
    answer: str | None
    """Once it has ended: the answer, or why there is none."""
    verdict: Verdict | None
    """Null when nothing changed."""
    changed_files: list[str]
    usage: Usage
    waiting_for: list[Wait]
    """What people have yet to decide or answer, for this run and its sub-agents."""
    created_at: datetime
    ended_at: datetime | None

    @property
    def has_ended(self) -> bool:
        return self.ended_at is not None
