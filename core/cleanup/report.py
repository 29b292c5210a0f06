"""What a sweep says of each thing."""

from dataclasses import dataclass


@dataclass(frozen=True)
class NotRemoved:
    """It was due, and stays until the next sweep."""

    what: str
    cause: str


Swept = str | NotRemoved
