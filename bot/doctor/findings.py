"""What `doctor` says about one part."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from enum import StrEnum

from core.errors import ThreadsmithError


class Grade(StrEnum):
    OK = "ok"
    WARNING = "warning"
    PROBLEM = "problem"


@dataclass(frozen=True)
class Finding:
    grade: Grade
    part: str
    text: str
    log: str = ""
    """The end of what a program printed."""
    toml: str = ""
    """For pasting, and safe to print as it is."""


Activity = Callable[[str], AbstractAsyncContextManager[None]]
"""Shows what is being waited for, such as "Installing"."""


async def finding_of(part: str, check: Awaitable[str]) -> Finding:
    try:
        return Finding(Grade.OK, part, await check)
    except ThreadsmithError as error:
        return Finding(Grade.PROBLEM, part, str(error))
