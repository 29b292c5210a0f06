"""What `doctor` says about one part."""

from collections.abc import Awaitable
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


async def finding_of(part: str, check: Awaitable[str]) -> Finding:
    try:
        return Finding(Grade.OK, part, await check)
    except ThreadsmithError as error:
        return Finding(Grade.PROBLEM, part, str(error))
