"""Notices, while a reply streams, that it has begun to say the same thing over and over.

Only exact repeats count, so the rows of a table never do. Each character costs a constant amount of work.
"""

import re
from dataclasses import dataclass

# How many characters of nothing but repeats it takes. A file may rightly have more than prose, and data most.
PROSE, ARGUMENTS, DATA = 16_000, 32_000, 64_000
FEWEST_ROUNDS = 5
CHECK_EVERY = 1000
_ESCAPE = re.compile(r"(\\|^)[nrt]")
"""In a call's JSON. The text may begin in the middle of one."""


@dataclass
class RepeatWatch:
    length: int = 0
    """Of all that it has been shown."""
    is_tripped: bool = False
    _tail: str = ""
    _unchecked: str = ""

    def add(self, piece: str, *, is_arguments: bool = False) -> bool:
        self.length += len(piece)
        self._unchecked += piece
        if len(self._unchecked) >= CHECK_EVERY and not self.is_tripped:
            self._tail, self._unchecked = (self._tail + self._unchecked)[-DATA:], ""
            self.is_tripped = _repeats(self._tail, ARGUMENTS if is_arguments else PROSE) is not None
        return self.is_tripped


def without_repeats(text: str) -> str:
    """Without most of the repeats that it ends in. A model that reads its own loop tends to carry it on."""
    while found := _repeats(text, PROSE):
        span, period = found
        text = text[: len(text) - span + 2 * period]
    return text


def _repeats(text: str, least: int) -> tuple[int, int] | None:
    """The length of an ending that is one unit over and over, and the unit's."""
    for span in (DATA, ARGUMENTS, PROSE):
        if not least <= span <= len(text):
            continue
        ending = text[-span:]
        period = ending.find(ending[: span - span // FEWEST_ROUNDS], 1)
        if (
            period > 0
            and ending.startswith(ending[period:])
            and (span == DATA or not _is_data(ending[: 2 * period]))
        ):
            return span, period
    return None


def _is_data(rounds: str) -> bool:
    """Numbers or padding, such as a row of zeros, as opposed to words or to mere blanks."""
    plain = _ESCAPE.sub("", rounds)
    return any(map(str.isalnum, plain)) and len(set(filter(str.isalpha, plain))) <= 1
