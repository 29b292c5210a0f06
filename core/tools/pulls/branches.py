"""Names the branches that Threadsmith pushes to, so that it finds them again with nothing recorded."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

from core.git.measuring import BRANCH_PREFIX
from core.sessions.history import FIRST_LINE
from storage.work.sessions import Session

LONGEST_SLUG = 40


@dataclass(frozen=True)
class Name:
    stem: str
    serial: int = 1
    """A branch whose pull request has ended is never reused, so the next has a number."""

    def __str__(self) -> str:
        return self.stem if self.serial == 1 else f"{self.stem}--{self.serial}"

    @property
    def next(self) -> "Name":
        return Name(self.stem, self.serial + 1)


def first_name(session: Session, line: str, title: str) -> Name:
    if session.topic:
        return Name(BRANCH_PREFIX + _topic_slug(session.topic, line))
    slug = _slug(title)[:LONGEST_SLUG].rstrip("-") or "change"
    return Name(f"{BRANCH_PREFIX}{slug}-{_tag(session.id + line)}")


def latest_name(session: Session, refs: Iterable[str], line: str = FIRST_LINE) -> Name | None:
    """Of the session's, or its topic's, branches that exist."""
    slug = _topic_slug(session.topic, line) if session.topic else rf"[a-z0-9-]+-{_tag(session.id + line)}"
    pattern = re.compile(rf"refs/heads/({BRANCH_PREFIX}{slug})(?:--([2-9]|[1-9]\d{{1,8}}))?")
    names = [Name(found[1], int(found[2] or 1)) for ref in refs if (found := pattern.fullmatch(ref))]
    return max(names, key=lambda name: name.serial, default=None)


def _slug(text: str) -> str:
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return "-".join(re.findall(r"[a-z0-9]+", plain.lower()))


def _topic_slug(topic: str, line: str) -> str:
    return (_slug(topic) or _tag(topic)) + (f"-{_tag(line)}" if line else "")


def _tag(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]
