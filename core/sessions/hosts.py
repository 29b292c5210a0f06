"""The event that lets a run's commands reach one more host."""

from typing import Literal

from pydantic import BaseModel


class HostAllowed(BaseModel, frozen=True):
    """It holds until its run ends."""

    kind: Literal["host_allowed"] = "host_allowed"
    host: str
