"""Long lists and long texts, a page at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from core.screen.masking import mask

T = TypeVar("T")
PAGE_ROWS = 30
PAGE_LINES = 1000
LONGEST_LINE = 1000
EXCERPT_LINES, EXCERPT_LENGTH = 60, 5000


@dataclass(frozen=True)
class Paged(Generic[T]):
    items: Sequence[T]
    number: int
    has_more: bool
    last: int | None = None
    """Unknown for a query, where counting would cost more than the page."""


@dataclass(frozen=True)
class Excerpt:
    text: str
    is_cut: bool


def span(number: int) -> tuple[int, int]:
    """How many rows to skip and to fetch. One more than is shown tells whether another page follows."""
    return (number - 1) * PAGE_ROWS, PAGE_ROWS + 1


def of_rows(fetched: Sequence[T], number: int) -> Paged[T]:
    return Paged(fetched[:PAGE_ROWS], number, len(fetched) > PAGE_ROWS)


def of_lines(lines: Sequence[T], number: int) -> Paged[T]:
    last = max(1, -(-len(lines) // PAGE_LINES))
    number = min(number, last)
    return Paged(lines[(number - 1) * PAGE_LINES : number * PAGE_LINES], number, number < last, last)


def of_text(text: str, number: int) -> Paged[str]:
    """Masked before it is cut, because half of a secret no longer looks like one."""
    lines = [
        line[start : start + LONGEST_LINE]
        for line in mask(text).splitlines(keepends=True)
        for start in range(0, len(line), LONGEST_LINE)
    ]
    return of_lines(lines, number)


def ending(text: str) -> str:
    whole = mask(text).rstrip()
    end = "\n".join(whole[-EXCERPT_LENGTH:].split("\n")[-EXCERPT_LINES:])
    return end if end == whole else f"…\n{end}"


def excerpt(text: str) -> Excerpt:
    whole = mask(text).rstrip()
    start = "\n".join(whole[:EXCERPT_LENGTH].split("\n")[:EXCERPT_LINES])
    return Excerpt(start, start != whole)
