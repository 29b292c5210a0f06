"""The agent's work: its replies, its tool calls, and what they leave running."""

from enum import StrEnum
from typing import Literal

from pydantic import BaseModel, Field

from core.event import Event
from core.models.transcript import Reply, StoredImage, Usage
from core.policy.effects import Intent


class ModelReplied(Event, frozen=True):
    kind: Literal["model_replied"] = "model_replied"
    reply: Reply
    saw_seq: int
    """How far the log reached when the request was made."""


class CallStarted(Event, frozen=True):
    kind: Literal["call_started"] = "call_started"
    call_id: str
    intent: Intent
    title: str
    allowed_because: str


class Outcome(StrEnum):
    OK = "ok"
    ERROR = "error"
    DENIED = "denied"
    SKIPPED = "skipped"
    INTERRUPTED = "interrupted"


class CutShort(StrEnum):
    STOPPED = "stopped"
    """By a person, or at a limit other than time."""
    TIMED_OUT = "timed out"
    CRASHED = "crashed"


class CallFinished(Event, frozen=True):
    kind: Literal["call_finished"] = "call_finished"
    call_id: str
    outcome: Outcome
    text: str
    seen: dict[str, str] = Field(default_factory=dict)
    for_people: str | None = None
    images: tuple[StoredImage, ...] = ()
    cut_short: CutShort | None = None


class TodoStatus(StrEnum):
    PENDING = "pending"
    IN_PROGRESS = "in_progress"
    DONE = "done"


class Todo(BaseModel, frozen=True):
    text: str
    status: TodoStatus


class TodosChanged(Event, frozen=True):
    kind: Literal["todos_changed"] = "todos_changed"
    items: tuple[Todo, ...]


class AgentSaid(Event, frozen=True):
    """To the thread, in mid-run."""

    kind: Literal["agent_said"] = "agent_said"
    text: str


class HostAllowed(Event, frozen=True):
    """Commands may reach this host until the run ends."""

    kind: Literal["host_allowed"] = "host_allowed"
    host: str


class ProcessStarted(Event, frozen=True):
    kind: Literal["process_started"] = "process_started"
    number: int
    title: str


class ProcessEnded(Event, frozen=True):
    """The model has been told. Until then the process may be changing files."""

    kind: Literal["process_ended"] = "process_ended"
    number: int


class TurnBegan(Event, frozen=True):
    """Another agent's turn, which lasts as long as its process."""

    kind: Literal["turn_began"] = "turn_began"
    agent: str
    saw_seq: int
    """How far the log reached when its prompt was written."""


class TurnEnded(Event, frozen=True):
    kind: Literal["turn_ended"] = "turn_ended"
    answered: bool = False
    conversation: str | None = None
    """The agent's own name for its conversation, if it stopped in good order and may load it again."""
    usd: float = 0
    """The last total cost that it reported for that conversation."""
    started_at_usd: float | None = None
    """Where that total started when the agent last loaded the conversation."""
    usd_per_token: float | None = None
    """The least that a token of fresh input has seemed to cost in it."""
    tokens: Usage | None = None
    """The last total of tokens that it reported for it."""
    reason: str | None = None
    """Why its last words are no answer, if it stopped short."""
