"""Output as a terminal would leave it: no colour codes, and only the last state of what was redrawn.

Unlike a terminal it never wraps a line, and what scrolls away or is cleared from the screen is kept.
"""

import re

from core.config.secrets import TERMINAL_CODE, Secrets
from core.unfinished import settled

HEIGHT = 200
"""How far up the cursor can go."""
WIDTH = 500
"""How far the cursor can jump beyond the end of a line."""
MOST_PADDING = 1_000_000
"""Blanks for such jumps, in all: a few bytes ask for hundreds."""
LONGEST_SEQUENCE = 4096
KEPT_CHARACTERS = 50_000

_ERASE_THE_REST = "\x1b[J"
_CONTROL = re.compile(r"[\x07\x08\r\x0e\x0f\x1b]")
_MOVE = r"\x1b\[(\d{0,9})(?:;(\d{0,9}))?([A-HJKfsu])|\x1b([78M])"
_DECORATION = re.compile(rf"(?!{_MOVE}){TERMINAL_CODE}|[\x07\x0e\x0f]", re.ASCII)
_MOTION = re.compile(rf"{_MOVE}|\r+|\x08+", re.ASCII)
_UNFINISHED = re.compile(r"\x1b(?:\[[0-?]*+[ -/]*+|[\]PX^_][^\x07\x1b\n]*+\x1b?|[ -/]*+)\Z")


def as_displayed(output: str, secrets: Secrets) -> str:
    """Redacted."""
    if not _CONTROL.search(output):
        return secrets.redact(output)
    screen = TerminalScreen(secrets)
    screen.feed(output)
    return screen.text()


def as_displayed_so_far(output: str, secrets: Secrets) -> str:
    """For output that may go on, or was broken off, anywhere. Its end shows once it can't be a secret."""
    plain = _undecorated(
        _without_unfinished_code(secrets.redact_unfinished(_without_unfinished_code(output)))
    )
    # A line that is being drawn again shows as it last was, and there its last word is whole.
    is_redrawn = plain.rfind("\r") > plain.rfind("\n")
    plain = _without_last_moves(plain.rpartition("\r")[0] if is_redrawn else plain)
    # With nothing beyond the cursor, whatever is half written or half overwritten is at the end.
    screen = as_displayed(secrets.redact_unfinished(plain) + _ERASE_THE_REST, secrets)
    return secrets.redact_unfinished(screen) if is_redrawn else settled(screen, secrets)


def _undecorated(output: str) -> str:
    return _DECORATION.sub("", output).replace("\r\n", "\n")


def _without_unfinished_code(output: str) -> str:
    unfinished = _UNFINISHED.search(output, max(0, len(output) - LONGEST_SEQUENCE))
    return output[: unfinished.start()] if unfinished else output


def _without_last_moves(plain: str) -> str:
    start = end = len(plain)
    for motion in _MOTION.finditer(plain, plain.rfind("\n") + 1):
        start, end = start if motion.start() == end else motion.start(), motion.end()
    return plain[:start] if end == len(plain) else plain


class TerminalScreen:
    """Takes output in pieces that may end anywhere. Its time is linear in their length."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        # A row becomes a list once it is changed, so that no change copies it.
        self._rows: list[str | list[str]] = [""]
        self._overwritten: set[int] = set()
        self._row = self._column = self._home = 0
        self._saved = (0, 0)
        self._padding = MOST_PADDING
        self._held = ""

    def feed(self, output: str, *, has_more: bool = False) -> None:
        output = self._held + output
        whole = _without_unfinished_code(output)
        if has_more:
            whole = _without_unfinished_code(whole[: self._secrets.settled_length(whole)])
        self._held = output[len(whole) :]
        plain, position = _undecorated(self._secrets.redact(whole)), 0
        for motion in _MOTION.finditer(plain):
            if motion.start() > position:
                self._print(plain[position : motion.start()])
            self._move(motion)
            position = motion.end()
        self._print(plain[position:])

    def text(self) -> str:
        # Programs wipe the rest of a longer line with blanks.
        rows = (row if isinstance(row, str) else "".join(row) for row in self._rows)
        lines = (row.rstrip(" ") if at in self._overwritten else row for at, row in enumerate(rows))
        return self._secrets.redact("\n".join(lines))

    def drop_scrollback(self) -> None:
        """Keeps only what may still be redrawn."""
        first, room = len(self._rows) - 1, KEPT_CHARACTERS - len(self._rows[-1])
        while first > self._top and (room := room - len(self._rows[first - 1])) >= 0:
            first -= 1
        del self._rows[:first]
        if (excess := len(self._rows[0]) - KEPT_CHARACTERS) > 0:
            self._rows[0], self._column = self._rows[0][excess:], max(0, self._column - excess)
        self._overwritten = {at - first for at in self._overwritten if at >= first}
        self._row, self._home = max(0, self._row - first), max(0, self._home - first)
        self._saved = (self._saved[0] - first, self._saved[1])

    @property
    def _top(self) -> int:
        return max(self._home, len(self._rows) - HEIGHT)

    def _cells(self) -> list[str]:
        if isinstance(row := self._rows[self._row], str):
            row = self._rows[self._row] = list(row)
        return row

    def _print(self, text: str) -> None:
        first, *others = text.split("\n")
        self._write(first)
        for at, line in enumerate(others):
            if self._row == len(self._rows) - 1:
                self._rows += others[at:]
                self._row, self._column = len(self._rows) - 1, len(others[-1])
                return
            self._row, self._column = self._row + 1, 0
            self._write(line)

    def _write(self, text: str) -> None:
        if not text:
            return
        cells = self._cells()
        if self._column < len(cells):
            self._overwritten.add(self._row)
        elif gap := self._column - len(cells):
            blanks = max(1, min(gap, WIDTH, self._padding))
            cells += " " * blanks
            self._padding, self._column = self._padding - blanks, len(cells)
        cells[self._column : self._column + len(text)] = text
        self._column += len(text)

    def _move(self, motion: re.Match[str]) -> None:
        number = int(motion[1] or 0)
        row, column, count = self._row, self._column, number or 1
        match motion[3] or motion[4] or motion[0][0]:
            case "\r":
                column = 0
            case "\b":
                column -= len(motion[0])
            case "A" | "M":
                row -= count
            case "B":
                row += count
            case "C":
                column += count
            case "D":
                column -= count
            case "E":
                row, column = row + count, 0
            case "F":
                row, column = row - count, 0
            case "G":
                column = count - 1
            case "H" | "f":
                row, column = self._top + count - 1, int(motion[2] or 1) - 1
            case "s" | "7":
                self._saved = (row, column)
            case "u" | "8":
                row, column = self._saved
            case "K":
                self._erase_in_line(number)
            case "J":
                self._erase_in_screen(number)
        self._row, self._column = min(max(row, self._top), len(self._rows) - 1), max(0, column)

    def _erase_in_line(self, part: int) -> None:
        length = len(self._rows[self._row])
        if part == 0 and self._column < length:
            del self._cells()[self._column :]
        elif part == 2 or (part == 1 and self._column + 1 >= length):
            self._rows[self._row] = ""
            self._overwritten.discard(self._row)
        elif part == 1:
            start = max(0, self._column - WIDTH)
            self._cells()[start : self._column + 1] = " " * (self._column + 1 - start)

    def _erase_in_screen(self, part: int) -> None:
        if part == 0:
            self._erase_in_line(0)
            self._overwritten.difference_update(range(self._row + 1, len(self._rows)))
            del self._rows[self._row + 1 :]
        elif part == 2:
            # Nobody has read what is there yet, so the new screen starts below it.
            if self._rows[-1]:
                self._rows.append("")
            self._home = len(self._rows) - 1
