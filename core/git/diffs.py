"""The diff of a change that has not been made yet."""

import asyncio
import os
import tempfile
from pathlib import Path

from core.decoding import readable
from core.git.command import git, output_of


async def unified_diff(name: str, before: bytes | None, after: bytes) -> str:
    """By git, because difflib can take minutes on a file of similar lines."""
    with tempfile.TemporaryDirectory(prefix="threadsmith-") as folder:
        old, new = Path(folder, "old"), Path(folder, "new")
        await asyncio.to_thread(old.write_bytes, before or b"")
        await asyncio.to_thread(new.write_bytes, after)
        process = await git(Path(os.devnull), "diff", "--no-index", "--text", "--", str(old), str(new))
    differs = process.code == 1 and not process.stop
    _, marker, hunks = (process.stdout if differs else output_of(process, "work out the diff")).partition(
        b"\n@@"
    )
    # A line break in the name could pass for lines of the diff.
    label = name if name.isprintable() else repr(name)
    source = os.devnull if before is None else f"a/{label.lstrip('/')}"
    return f"--- {source}\n+++ b/{label.lstrip('/')}{readable(marker + hunks) or chr(10)}"
