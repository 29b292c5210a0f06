"""The request's text, from the arguments and standard input."""

import select
import sys
from collections.abc import Sequence

from bot.api.connection import ClientError
from bot.api.inputs import LONGEST_PROMPT
from bot.cli.remote import screen

SILENT_SECONDS = 2
MOST_BYTES = 4 * LONGEST_PROMPT


def read_request(words: Sequence[str]) -> str:
    typed = " ".join(word for word in words if word != "-").strip()
    piped = _read_input(is_wanted="-" in words or not words)
    request = f"{typed}\n\n<stdin>\n{piped}\n</stdin>" if typed and piped else typed or piped
    if not request:
        raise ClientError("Say what to do: give the request as an argument, or on standard input.")
    if len(request) > LONGEST_PROMPT:
        raise _too_long()
    return request


def _read_input(*, is_wanted: bool) -> str:
    if not sys.stdin or (sys.stdin.isatty() and not is_wanted):
        return ""
    if sys.stdin.isatty():
        screen.tell("Type the request, then Ctrl-D on a line of its own.")
    elif not select.select([sys.stdin], [], [], SILENT_SECONDS)[0]:
        screen.tell("Waiting for standard input. If there is none, add </dev/null.")
    if len(given := sys.stdin.buffer.read(MOST_BYTES + 1)) > MOST_BYTES:
        raise _too_long()
    text = given.decode("utf-8-sig", errors="replace")
    if "\0" in text:
        raise ClientError("Standard input isn't UTF-8 text. Convert it first, for example with iconv.")
    return text.rstrip()


def _too_long() -> ClientError:
    return ClientError(
        f"The request is over {LONGEST_PROMPT:,} characters. Send less, for example with tail."
    )
