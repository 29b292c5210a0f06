"""The turns of another agent: each lasts from its start to its end as a process. Stored."""

from typing import Literal

from pydantic import BaseModel


class TurnBegan(BaseModel, frozen=True):
    kind: Literal["turn_began"] = "turn_began"
    agent: str
    saw_seq: int
    """How far the log reached when its prompt was written."""


class TurnEnded(BaseModel, frozen=True):
    kind: Literal["turn_ended"] = "turn_ended"
    answered: bool = False
    conversation: str | None = None
    """The agent's own name for its conversation, if it stopped in good order and may load it again."""
    usd: float = 0
    """How much of that conversation's cost has been charged."""
