"""What the screen has found. It never holds a value. Stored, so part of the log's format."""

import hashlib
from collections.abc import Iterable, Sequence

from pydantic import BaseModel

from core.text import some_of

MOST_LINES = 5
MOST_SHOWN = 20
OWN_SECRET = "one of the service's secrets"


class Finding(BaseModel, frozen=True):
    """All that was found in one place."""

    place: str
    """Such as "shop/config.py" or "the title"."""
    kinds: tuple[str, ...]
    key: str
    """Stands for these very secrets in this place, on whichever lines."""
    lines: tuple[int, ...] = ()
    """The first few."""
    more_lines: int = 0
    commit: str = ""
    """Set where only a commit has it, and the files no longer do."""

    @property
    def is_own(self) -> bool:
        return OWN_SECRET in self.kinds

    def __str__(self) -> str:
        numbers = ", ".join(map(str, self.lines)) + f" and {self.more_lines:,} more" * bool(self.more_lines)
        lines = f", line{'s' * (len(self.lines) > 1)} {numbers}" * bool(self.lines)
        commit = f", in commit {self.commit[:10]}" * bool(self.commit)
        return f"{self.place}{lines}{commit}: {some_of(self.kinds, 3)}"


def fingerprint(parts: Iterable[str]) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="backslashreplace")).hexdigest()[:32]


def listing(findings: Sequence[Finding]) -> str:
    lines = [f"- {each}" for each in findings[:MOST_SHOWN]]
    if (more := len(findings) - MOST_SHOWN) > 0:
        lines.append(f"- and {more:,} more")
    return "\n".join(lines)
