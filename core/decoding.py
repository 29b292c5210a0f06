"""Turns bytes from files and programs into text that can be stored and shown."""

import codecs
import os

from core.config.secrets import Secrets
from core.screen.patterns import LONGEST_SECRET
from core.text import end_of, start_of


def readable(content: bytes | bytearray) -> str:
    # PostgreSQL refuses NUL in text.
    return content.decode(errors="replace").replace("\0", "\ufffd")


def readable_so_far(content: bytes) -> str:
    """Without a last character of which only some bytes have come."""
    return codecs.getincrementaldecoder("utf-8")("replace").decode(content).replace("\0", "\ufffd")


def readable_name(name: bytes | str) -> str:
    """Escapes keep names that are not UTF-8 apart from each other."""
    return os.fsencode(name).decode(errors="backslashreplace")


def longest_secret(secrets: Secrets) -> int:
    """This much must be dropped beside a cut that came before redaction: part of a secret may be there."""
    return max((len(value.encode()) for value in secrets.values), default=0)


def before_gap(content: bytes | bytearray) -> bytes:
    """What followed it is lost, so a secret at its end may be too short to be known. That end is dropped."""
    return start_of(content.decode("latin-1"), max(0, len(content) - LONGEST_SECRET)).encode("latin-1")


def after_gap(content: bytes | bytearray) -> bytes:
    """The same for its start."""
    return end_of(content.decode("latin-1"), max(0, len(content) - LONGEST_SECRET)).encode("latin-1")


def excerpt(content: bytes, limit: int, secrets: Secrets, mark: str, *, whole: bool = True) -> str:
    """Up to `limit` bytes, redacted, ending in `mark` if anything is missing."""
    clean = secrets.redact_bytes(content)
    if whole and len(clean) <= limit:
        return readable(clean)
    safe = len(clean) if whole else len(clean) - longest_secret(secrets)
    kept = start_of(clean.decode("latin-1"), max(0, min(safe, limit - len(mark))))
    return (readable(kept.encode("latin-1")) + mark)[:limit]
