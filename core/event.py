"""The base of the events in `core.sessions.events`. It is here because `core.artifacts` has one too."""

from pydantic import BaseModel


class Event(BaseModel, frozen=True):
    kind: str
    """Names the class in the log. Each subclass narrows it to a `Literal` of its own."""
