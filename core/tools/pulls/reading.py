"""What the `forge` tool shows the model."""

import re
from collections.abc import Callable
from typing import TypeVar

from core.forges.api import LARGEST_ANSWER
from core.forges.records import CiJob, ForgeComment, ForgePage, Issue, PullRequest
from core.text import marked

T = TypeVar("T")
LONGEST_RESULT = 30_000
_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


def headline(issue: Issue) -> str:
    return f"#{issue.number} {issue.title} ({issue.state}, by {issue.author})"


def details(issue: Issue) -> str:
    lines = [headline(issue), issue.url]
    if isinstance(issue, PullRequest):
        traits = " (from a fork)" * issue.is_from_fork + " (draft)" * issue.is_draft
        lines.append(f"{issue.branch} at {issue.head[:12]} into {issue.base}{traits}")
    return "\n".join([*lines, marked(issue.body)])


def comment(each: ForgeComment) -> str:
    return f"{each.author}{f' ({each.about})' if each.about else ''}:\n{marked(each.body)}"


def job(each: CiJob) -> str:
    return f"{each.name}: {each.status}{f' (job={each.log_id})' if each.log_id else ''} {each.detail}".strip()


def listing(found: ForgePage[T], page: int, show: Callable[[T], str]) -> str:
    lines = [show(item) for item in found.items] or ["Nothing on this page."]
    return "\n".join([*lines, *([f"[There is more: page={page + 1}]"] if found.has_more else [])])


def plain_log(content: bytes) -> str:
    text = _ESCAPES.sub("", content.decode(errors="replace"))
    if len(content) < LARGEST_ANSWER:
        return text or "The log is empty."
    return "[The start of the log is only on the forge.]\n" + text.partition("\n")[2]


def window(text: str, offset: int | None, *, from_end: bool) -> str:
    start = (max(0, len(text) - LONGEST_RESULT) if from_end else 0) if offset is None else offset
    end = start + LONGEST_RESULT
    if start >= len(text):
        return f"There are only {len(text):,} characters. Use a smaller offset."
    before = f"[Earlier text: offset={max(0, start - LONGEST_RESULT)}]\n" if start else ""
    after = f"\n[Cut here. The rest: offset={end}]" if end < len(text) else ""
    # PostgreSQL refuses NUL in text.
    return before + text[start:end].replace("\0", "\ufffd") + after
