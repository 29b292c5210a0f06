"""What the model has been shown of a file, kept in the `seen` of each result.

    "rates.py": "SHA-256 ENCODING"     the file as last read or written; "-" if no call named an encoding
    "rates.py//1-40,42-90": "SHA-256"  lines of that content that were shown whole

Each read has a key of its own, because reads in one step run together and know nothing of each other.
"""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import groupby

from core.tools.files.text_file import misreads_utf8


@dataclass(frozen=True)
class Seen:
    lines: frozenset[int] | None
    """Counted from 0. None in a log from before lines were recorded, whose marks hold only the SHA-256."""
    encoding: str | None


def fingerprint(content: bytes | None) -> str:
    return "absent" if content is None else hashlib.sha256(content).hexdigest()


def marks(name: str, content: bytes, lines: Iterable[int], encoding: str | None) -> dict[str, str]:
    if misreads_utf8(encoding, content):
        lines, encoding = (), None
    digest, ranges = fingerprint(content), ",".join(f"{first}-{last}" for first, last in runs(lines))
    return {name: f"{digest} {encoding or '-'}"} | ({f"{name}//{ranges}": digest} if ranges else {})


def recall(seen: Mapping[str, str], name: str, content: bytes) -> Seen | None:
    """None unless the model has seen the file with this very content."""
    digest, _, encoding = seen.get(name, "").partition(" ")
    if digest != fingerprint(content):
        return None
    if not encoding:
        return Seen(None, None)
    keys = [key for key, value in seen.items() if value == digest and key.startswith(f"{name}//")]
    ranges = (each.split("-") for key in keys for each in key.removeprefix(f"{name}//").split(","))
    lines = frozenset(line for first, last in ranges for line in range(int(first) - 1, int(last)))
    return Seen(lines, encoding_recalled(seen, name, content))


def encoding_recalled(seen: Mapping[str, str], name: str, content: bytes) -> str | None:
    digest, _, encoding = seen.get(name, "").partition(" ")
    return encoding if encoding not in ("", "-") and digest == fingerprint(content) else None


def runs(lines: Iterable[int]) -> list[tuple[int, int]]:
    """The first and the last number, from 1, of each unbroken run."""
    groups = groupby(enumerate(sorted(lines)), key=lambda pair: pair[1] - pair[0])
    return [(run[0][1] + 1, run[-1][1] + 1) for run in (list(group) for _, group in groups)]
