"""Finds the bytes that an edit means, forgiving line ends, then trailing space, then indentation."""

import re
from bisect import bisect_left
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import accumulate

from core.tools.tool import ToolError

MOST_MATCHES = 10_000
MOST_COMPARED_BYTES = 50_000_000
MOST_LOOSE_LINES = 200_000
MOST_CANDIDATES = 50
MOST_CLOSE_LINES = 20


@dataclass(frozen=True)
class Replacement:
    start: int
    end: int
    text: bytes


def find(content: bytes, old: bytes, new: bytes, *, overlapping: bool) -> list[Replacement]:
    usual, other = (b"\r\n", b"\n") if 2 * content.count(b"\r\n") > content.count(b"\n") else (b"\n", b"\r\n")
    # A carriage return in `old` shows that the model chose its line ends.
    spellings = (
        [(old, new)] if b"\r" in old else [(_ending(old, end), _ending(new, end)) for end in (usual, other)]
    )
    for needle, text in spellings:
        if starts := _starts(content, needle, 1 if overlapping else len(needle)):
            return [Replacement(start, start + len(needle), text) for start in starts]
    if not old.strip() or content.count(b"\n") > MOST_LOOSE_LINES:
        return []
    for trim in (bytes.rstrip, bytes.strip):
        if found := list(_by_lines(content, old, _ending(new, usual), trim, overlapping)):
            return found
    return []


def splice(content: bytes, replacements: Sequence[Replacement]) -> bytes:
    pieces, position = [], 0
    for each in replacements:
        pieces += [content[position : each.start], each.text]
        position = each.end
    return b"".join([*pieces, content[position:]])


def closest_lines(text: str, old: str) -> list[tuple[int, str]]:
    """The numbered lines around the one that is most like the longest line of `old`."""
    if text.count("\n") > MOST_LOOSE_LINES:
        return []
    lines, wanted = text.removesuffix("\n").split("\n"), [line.strip()[:200] for line in old.split("\n")]
    anchor = max(wanted, key=len)
    words = set(re.findall(r"\w+", anchor))
    keys = [line.strip()[:200] for line in lines]
    # Counting shared words is cheap, and leaves few lines for difflib, which is not.
    candidates = sorted(
        dict.fromkeys(keys), key=lambda key: -len(words.intersection(re.findall(r"\w+", key)))
    )
    if not anchor or not (best := get_close_matches(anchor, candidates[:MOST_CANDIDATES], n=1, cutoff=0.5)):
        return []
    first = max(0, keys.index(best[0]) - min(wanted.index(anchor), MOST_CLOSE_LINES // 2) - 1)
    shown = lines[first : first + min(len(wanted) + 2, MOST_CLOSE_LINES)]
    return [(number, line.removesuffix("\r")) for number, line in enumerate(shown, first + 1)]


def _ending(text: bytes, line_end: bytes) -> bytes:
    return text if line_end == b"\n" else text.replace(b"\r\n", b"\n").replace(b"\n", line_end)


def _starts(content: bytes, needle: bytes, step: int) -> list[int]:
    most = min(MOST_MATCHES, MOST_COMPARED_BYTES // len(needle))
    starts = [content.find(needle)]
    while starts[-1] >= 0:
        if len(starts) > most:
            raise ToolError(f"`old` matches more than {most:,} times. Make it longer, or use a command.")
        starts.append(content.find(needle, starts[-1] + step))
    return starts[:-1]


def _by_lines(
    content: bytes, old: bytes, new: bytes, trim: Callable[[bytes], bytes], overlapping: bool
) -> Iterator[Replacement]:
    body = content.removeprefix(BOM_UTF8)
    lines, wanted = body.split(b"\n"), old.removesuffix(b"\n").split(b"\n")
    offsets = list(accumulate((len(line) + 1 for line in lines), initial=len(content) - len(body)))
    trimmed_offsets = list(accumulate((len(trim(line)) + 1 for line in lines), initial=0))
    haystack, needle = (b"\n%b\n" % b"\n".join(map(trim, each)) for each in (lines, wanted))
    for start in _starts(haystack, needle, 1 if overlapping else len(needle) - 1):
        first = bisect_left(trimmed_offsets, start)
        matched = lines[first : first + len(wanted)]
        end = offsets[first + len(wanted)]
        if not old.endswith(b"\n"):
            end -= 1 + matched[-1].endswith(b"\r")
        if (text := _reindented(new, wanted, matched)) is not None:
            yield Replacement(offsets[first], min(end, len(content)), text)


def _reindented(new: bytes, wanted: Sequence[bytes], matched: Sequence[bytes]) -> bytes | None:
    """`new`, moved as `old` had to be moved. None if the lines of `old` moved inconsistently."""
    pairs = {
        (_indent(mine), _indent(real)) for mine, real in zip(wanted, matched, strict=True) if mine.strip()
    }
    moves = dict(sorted(pairs, key=lambda pair: -len(pair[0])))
    if len(moves) < len(pairs):
        return None
    lines = []
    for line in new.split(b"\n"):
        mine = next((indent for indent in moves if line.startswith(indent)), None)
        lines.append(moves[mine] + line[len(mine) :] if mine is not None and line.strip() else line)
    return b"\n".join(lines)


def _indent(line: bytes) -> bytes:
    return line[: len(line) - len(line.lstrip())]
