"""Which of the things that a command leaves for the next can make a prefix run something else."""

import posixpath
import re
import shlex
from collections.abc import Sequence

from core.policy.shell.plain import plain_commands
from core.sandbox.layout import INSIDE

# Any other may choose a program, a plugin or a file of settings: there is no end to such names.
_HARMLESS_NAME = re.compile(
    r"(NO|FORCE)_COLOR|CLICOLOR(_FORCE)?|COLUMNS|LINES|TZ|LANG|LC_ALL|RUST_(BACKTRACE|LOG)"
    r"|PYTHON(UNBUFFERED|DONTWRITEBYTECODE|HASHSEED)"
)
# Make and the shell's arithmetic run what they find in a value, and a locale can be a path.
_HARMLESS_VALUE = re.compile(r"(\w[\w.,:=+-]*(/\w[\w+-]*)*)?", re.ASCII)
_SAME_IN_ANY_FOLDER = frozenset({"cat", "cd", "echo", "grep", "head", "ls", "pwd", "tail", "true", "wc"})


def is_harmless(name: str, values: Sequence[str]) -> bool:
    return bool(_HARMLESS_NAME.fullmatch(name)) and all(map(_HARMLESS_VALUE.fullmatch, values))


def folder_prefix(folder: str | None, command: str) -> str | None:
    """What must be allowed too, for a prefix to cover the command there. `make test` differs by folder."""
    if not folder:
        return None
    parts = plain_commands(command)
    is_same = parts is not None and all(part[0] in _SAME_IN_ANY_FOLDER for part in parts)
    return None if is_same else shlex.join(["cd", folder])


def destination_prefix(folder: str | None, command: str) -> str | None:
    """As `folder_prefix`, for later commands in the folder that this one moves to."""
    moves = [part[1:] for part in plain_commands(command) or [] if part[0] == "cd"]
    if not moves or any(len(move) != 1 or move[0].startswith("-") for move in moves):
        return None
    top = str(INSIDE.checkout)
    end = posixpath.normpath(posixpath.join(top, folder or "", *(move[0] for move in moves)))
    return None if end == top else shlex.join(["cd", end.removeprefix(f"{top}/")])
