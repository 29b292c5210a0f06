"""Which removed line became which added one, and the words in which they differ."""

import re
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import accumulate

LOOKAHEAD = 8
LEAST_ALIKE = 0.5
MOST_COMPARED_WORDS = 150
"""Matching takes up to the cube of this."""
_WORD = re.compile(r"\w+|\s+|.")

Marks = list[tuple[int, int]]
"""In order, and no two touch."""


@dataclass(frozen=True)
class Pair:
    old: int
    new: int
    old_marks: Marks
    new_marks: Marks


def pairs(removed: Sequence[str], added: Sequence[str], deadline: float) -> list[Pair]:
    """In order. `deadline` is in this thread's processor time, and the lines after it get no marks."""
    if not (removed and added) or time.thread_time() > deadline:
        return []
    found: list[Pair] = []
    new_words = [_WORD.findall(line) for line in added]
    for old, line in enumerate(removed):
        words, first = _WORD.findall(line), found[-1].new + 1 if found else 0
        if first == len(added) or time.thread_time() > deadline:
            break
        candidates = range(first, min(first + LOOKAHEAD, len(added)))
        # A later line has to be clearly more alike, or it would take the partner of the next.
        likeness, new = max(
            (_likeness(words, new_words[each]) - 0.04 * (each - first), each) for each in candidates
        )
        if likeness >= LEAST_ALIKE:
            found.append(Pair(old, new, *_marks(words, new_words[new])))
    return found


def _likeness(old: Sequence[str], new: Sequence[str]) -> float:
    ours, theirs = (Counter(word for word in words if not word.isspace()) for words in (old, new))
    total = ours.total() + theirs.total()
    return 2 * (ours & theirs).total() / total if total else 1


def _marks(old: list[str], new: list[str]) -> tuple[Marks, Marks]:
    head = _shared_start(old, new)
    tail = _shared_start(old[head:][::-1], new[head:][::-1])
    ours, theirs = old[head : len(old) - tail], new[head : len(new) - tail]
    edits = [(0, len(ours), 0, len(theirs))]
    if max(len(ours), len(theirs)) <= MOST_COMPARED_WORDS:
        steps = SequenceMatcher(None, ours, theirs, autojunk=False).get_opcodes()
        edits = [step[1:] for step in steps if step[0] != "equal"]
    return _places(old, head, [each[:2] for each in edits]), _places(new, head, [each[2:] for each in edits])


def _shared_start(old: Sequence[str], new: Sequence[str]) -> int:
    shortest = min(len(old), len(new))
    return next((at for at in range(shortest) if old[at] != new[at]), shortest)


def _places(words: Sequence[str], head: int, edits: Sequence[tuple[int, int]]) -> Marks:
    starts = [0, *accumulate(map(len, words))]
    marks: Marks = []
    for first, last in edits:
        start, stop = starts[head + first], starts[head + last]
        if start < stop:
            # One character between two marks is only clutter.
            marks.append((marks.pop()[0] if marks and start - marks[-1][1] <= 1 else start, stop))
    return marks
