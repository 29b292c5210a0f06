"""All that the client commands print passes here, so that nobody's text can drive the terminal."""

import json
import re
import sys
from typing import TextIO

from pydantic import BaseModel

from bot.cli.init import typeable
from bot.slack.text.masking import mask
from bot.slack.text.safety import reveal
from core.text import headline

LONGEST_LINE = 200
# Control characters but for tab and newline, and those that reorder text.
_DRIVING = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def result(text: str) -> None:
    """Escaped in a pipe too, which may well end at a terminal or in a CI log."""
    _write(sys.stdout, text)


def data(payload: BaseModel, **more: str) -> None:
    """As ASCII, which keeps every character and sends none of them raw."""
    _write(sys.stdout, json.dumps(more | payload.model_dump(mode="json")))


def tell(text: str, end: str = "\n") -> None:
    _write(sys.stderr, mask(text), end)


def hint(text: str) -> None:
    tell(typeable(text))


def one_line(text: str, longest: int = LONGEST_LINE) -> str:
    # Masked before the cut, which could leave too little of a secret to be known by.
    return headline(mask(text), longest)


def quoted(text: str) -> str:
    """Whole, with nothing invisible, and every line marked so that none can pass for ours."""
    return "\n".join(f"  | {line}" for line in reveal(text).rstrip("\n").split("\n"))


def _write(stream: TextIO, text: str, end: str = "\n") -> None:
    inert = _DRIVING.sub(lambda found: reveal(found[0]), text.replace("\r\n", "\n"))
    stream.buffer.write(f"{inert}{end}".encode(stream.encoding, errors="backslashreplace"))
    stream.buffer.flush()
