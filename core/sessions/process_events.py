"""Background processes in the log. Stored: add fields with defaults, and rename nothing."""

from typing import Literal

from pydantic import BaseModel


class ProcessStarted(BaseModel, frozen=True):
    kind: Literal["process_started"] = "process_started"
    number: int
    title: str


class ProcessEnded(BaseModel, frozen=True):
    """The model has been told. Until then the process may be changing files."""

    kind: Literal["process_ended"] = "process_ended"
    number: int
