"""What the readers of runners' output share."""

import re
from collections.abc import Iterable, Iterator

from core.checks.parsers.cases import Status
from core.sessions.verdicts import Counts

_WORDS: dict[Status, str] = {
    "passed": "passed pass passing ok xpassed xpass ✓ ✔ √",
    "failed": "failed fail failing failure failures error errors cancelled subfailed ✕ ✖ ×",
    "skipped": "skipped skip skips ignored pending todo incomplete xfailed xfail expected known ○ ✎ ↓ □ ﹣ -",
}
STATUSES = {word: status for status, words in _WORDS.items() for word in words.split()}


def lines(pattern: str, text: str) -> list[re.Match[str]]:
    return list(re.finditer(pattern, text, re.MULTILINE))


def ended_by(pattern: str, text: str) -> Iterator[tuple[str, re.Match[str]]]:
    """Each match, with what comes between it and the one before."""
    start = 0
    for found in lines(pattern, text):
        yield text[start : found.start()], found
        start = found.end()


def headed_by(pattern: str, text: str) -> Iterator[tuple[re.Match[str], str]]:
    """Each match, with what comes between it and the next."""
    headings = lines(pattern, text)
    ends = [*(found.start() for found in headings[1:]), len(text)]
    return ((found, text[found.end() : end]) for found, end in zip(headings, ends, strict=False))


def first(pattern: str, text: str) -> str:
    """The first group of the first match, or nothing."""
    return found[1] if (found := re.search(pattern, text, re.MULTILINE)) else ""


def add_up(pairs: Iterable[tuple[str, str]]) -> Counts:
    known = ((number, STATUSES[word.lower()]) for number, word in pairs if word.lower() in STATUSES)
    return sum((Counts(**{status: int(number)}) for number, status in known), Counts())


def counted(totals: str) -> Counts:
    """From words such as "3 passed, 1 failed"."""
    return add_up(re.findall(r"\b(\d{1,9}) (?:tests? )?([a-z]+)", totals))


def message_in(details: str) -> str:
    """What a JavaScript runner says of a failure, up to its excerpt of code or its stack."""
    said = re.split(r"(?m)^ *(?:at |❯ |(?:> *)?\d+ ?\||⎯)", details, maxsplit=1)[0]
    return " ".join(said.split())
