"""What a tool call would do, in the terms that policy decides on."""

from dataclasses import dataclass
from enum import StrEnum


class Effect(StrEnum):
    READ = "read"
    EDIT = "edit"
    COMMAND = "command"
    OUTSIDE = "outside"


@dataclass(frozen=True)
class Intent:
    tool: str
    effect: Effect
    command: str | None = None
    path: str | None = None
    """Relative to the checkout, with links resolved."""
    host: str | None = None
    """As name:port."""
