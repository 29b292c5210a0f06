"""Finds the text that an edit means, forgiving trailing space and then indentation. Lines end in LF here."""

import re
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import accumulate, zip_longest

from core.text import common_start
from core.tools.files.indentation import USUAL_WIDTHS, Conversion, Indentation, indent_of
from core.tools.files.text_file import lines_of
from core.tools.tool import ToolError

MOST_MATCHES = 10_000
MOST_COMPARED = 50_000_000
MOST_LOOSE_LINES = 200_000
MOST_CANDIDATES = 50
MOST_CLOSE_LINES = 20
LONGEST_CONTEXT = 2000


@dataclass(frozen=True)
class Replacement:
    start: int
    end: int
    text: str
    is_converted: bool = False
    """Its indentation was changed from spaces to tabs, or back."""


def find(text: str, old: str, new: str, indentation: Indentation, *, overlapping: bool) -> list[Replacement]:
    if exact := find_exactly(text, old, new, overlapping=overlapping):
        # An edit that changes nothing but indentation is meant just as it was sent.
        is_meant = [line.lstrip() for line in old.split("\n")] == [line.lstrip() for line in new.split("\n")]
        return exact if is_meant else [_fitted(text, each, old, indentation) for each in exact]
    if not old.strip() or text.count("\n") > MOST_LOOSE_LINES:
        return []
    for trim in (_trim_end, _trim):
        if found := list(_by_lines(text, old, new, indentation, trim, overlapping)):
            return found
    return []


def find_exactly(text: str, old: str, new: str, *, overlapping: bool) -> list[Replacement]:
    starts = _starts(text, old, 1 if overlapping else len(old), len(new))
    return [Replacement(start, start + len(old), new) for start in starts]


def splice(text: str, replacements: Sequence[Replacement]) -> str:
    pieces, position = [], 0
    for each in replacements:
        pieces += [text[position : each.start], each.text]
        position = each.end
    return "".join([*pieces, text[position:]])


def counterparts(old: Sequence[str], new: Sequence[str]) -> list[int | None]:
    """For each line of `new`, the line of `old` that it repeats."""
    places: defaultdict[str, deque[int]] = defaultdict(deque)
    for index, line in enumerate(old):
        places[line].append(index)
    return [places[line].popleft() if places[line] else None for line in new]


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
    return list(enumerate(lines[first : first + min(len(wanted) + 2, MOST_CLOSE_LINES)], first + 1))


def _trim(line: str) -> str:
    return line.strip(" \t\f\v")


def _trim_end(line: str) -> str:
    return line.rstrip(" \t\f\v")


def _starts(text: str, needle: str, step: int, new_size: int) -> list[int]:
    most = min(MOST_MATCHES, MOST_COMPARED // max(len(needle), new_size))
    starts = [text.find(needle)]
    while starts[-1] >= 0:
        if len(starts) > most:
            raise ToolError(f"`old` matches more than {most:,} times. Make it longer, or use a command.")
        starts.append(text.find(needle, starts[-1] + step))
    return starts[:-1]


def _fitted(text: str, found: Replacement, old: str, indentation: Indentation) -> Replacement:
    """With the lines that it adds indented as those that it touches are."""
    *above, lead = _above(text, found.start)
    sent = found.text.split("\n")
    # What follows other text on its line is no indentation.
    first, lines = int(bool(lead)), [*above, lead + sent[0], *sent[1:]]
    if not any(map(indent_of, sent[first:])):
        return found
    touched = range(indentation.line_at(found.start), indentation.line_at(found.end) + 1)
    quoted, repeats = (
        indentation.quoted(lines[len(above) :], touched.start),
        counterparts(old.split("\n"), sent),
    )
    added = [index for index in range(first, len(sent)) if repeats[index] is None and not quoted[index]]
    if not (conversion := indentation.conversion(touched, [sent[index] for index in added], sent[first:])):
        return found
    is_converted = indentation.convert(lines, (len(above) + index for index in added), conversion)
    return Replacement(found.start, found.end, "\n".join(lines[len(above) :])[len(lead) :], is_converted)


def _by_lines(
    text: str, old: str, new: str, indentation: Indentation, trim: Callable[[str], str], overlapping: bool
) -> Iterator[Replacement]:
    lines, wanted = text.split("\n"), old.removesuffix("\n").split("\n")
    offsets = list(accumulate((len(line) + 1 for line in lines), initial=0))
    trimmed_offsets = list(accumulate((len(trim(line)) + 1 for line in lines), initial=0))
    haystack, needle = ("\n" + "\n".join(map(trim, each)) + "\n" for each in (lines, wanted))
    for start in _starts(haystack, needle, 1 if overlapping else len(needle) - 1, len(new)):
        first = bisect_left(trimmed_offsets, start)
        real, mine, sent = lines[first : first + len(wanted)], wanted, new.split("\n")
        end = min(offsets[first + len(wanted)] - (not old.endswith("\n")), len(text))
        found = Replacement(offsets[first], end, new)
        repeats = counterparts(wanted, lines_of(new))
        if swap := indentation.swap(real, wanted):
            swap, above = _lined_up(swap, wanted, real), _above(text, found.start)[:-1]
            copied = range(first, min(first + len(real), len(indentation.lines)))
            quoting, quoted = indentation.quoting_of(copied, swap.to), indentation.quoted(sent, first)
            alike = [len(above) + index for index in range(len(sent)) if quoted[index] in quoting]
            mine, sent = [swap.apply(line) for line in wanted], [*above, *sent]
            indentation.convert(sent, alike, swap)
            sent = sent[len(above) :]
        else:
            found = _fitted(text, found, old, indentation)
            sent = found.text.split("\n")
        if shift := _shift(mine, real):
            kept = (
                _shifted(line, *shift) if at is None else real[at] for line, at in zip_longest(sent, repeats)
            )
            yield Replacement(found.start, end, "\n".join(kept), bool(swap) or found.is_converted)


def _above(text: str, position: int) -> list[str]:
    """The lines before it, and last what precedes it on its own."""
    return text[max(0, position - LONGEST_CONTEXT) : position].split("\n")


def _lined_up(swap: Conversion, wanted: Sequence[str], real: Sequence[str]) -> Conversion:
    """With a width under which all lines are off by the same amount, if there is one."""
    swaps = (Conversion(swap.to, width) for width in (swap.width, *USUAL_WIDTHS))
    return next((each for each in swaps if _shift(list(map(each.apply, wanted)), real)), swap)


def _shift(mine: Sequence[str], real: Sequence[str]) -> tuple[str, str] | None:
    """What to take from the start of every line of `mine`, and what to put there, to make it `real`."""
    pairs = {(indent_of(one), indent_of(other)) for one, other in zip(mine, real, strict=True) if one.strip()}
    one, other = min(pairs, key=lambda pair: len(pair[0]))
    shared = common_start(one[::-1], other[::-1])
    taken, put = one[: len(one) - shared], other[: len(other) - shared]
    fits = all(one.startswith(taken) and put + one[len(taken) :] == other for one, other in pairs)
    return (taken, put) if fits else None


def _shifted(line: str, taken: str, put: str) -> str:
    if not line.strip():
        return line
    if not line.startswith(taken):
        raise ToolError(
            "`old` is indented otherwise than the file, and not every line of `new` can move along with it. "
            "Read the file, and send both with its indentation."
        )
    return put + line[len(taken) :]
