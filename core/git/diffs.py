"""The diff of a change that is yet to be made. By git, because difflib can take minutes on similar lines."""

import asyncio
import os
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from core.decoding import readable
from core.git.command import git, output_of

_HUNK = re.compile(rb"\n@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")


async def unified_diff(name: str, before: bytes | None, after: bytes) -> str:
    _, marker, hunks = (await _diff(before or b"", after)).partition(b"\n@@")
    # A line break in the name could pass for lines of the diff.
    label = name if name.isprintable() else repr(name)
    source = os.devnull if before is None else f"a/{label.lstrip('/')}"
    return f"--- {source}\n+++ b/{label.lstrip('/')}{readable(marker + hunks) or chr(10)}"


async def changed_ranges(before: Sequence[str], after: Sequence[str]) -> list[tuple[range, range]]:
    """Which lines of `before` gave way to which of `after`, counted from 0. All others are the same."""
    if before == after:
        return []
    old, new = ("\n".join([*lines, ""]).encode(errors="surrogateescape") for lines in (before, after))
    output = await _diff(old, new, "--unified=0", "--no-indent-heuristic")
    return [(_range(hunk[1], hunk[2]), _range(hunk[3], hunk[4])) for hunk in _HUNK.finditer(output)]


def _range(number: bytes, count: bytes | None) -> range:
    length = int(count or 1)
    start = int(number) - bool(length)
    return range(start, start + length)


async def _diff(before: bytes, after: bytes, *options: str) -> bytes:
    with tempfile.TemporaryDirectory(prefix="threadsmith-") as folder:
        old, new = Path(folder, "old"), Path(folder, "new")
        await asyncio.to_thread(old.write_bytes, before)
        await asyncio.to_thread(new.write_bytes, after)
        process = await git(
            Path(os.devnull), "diff", "--no-index", "--text", *options, "--", str(old), str(new)
        )
    differs = process.code == 1 and not process.stop
    return process.stdout if differs else output_of(process, "work out the diff")
