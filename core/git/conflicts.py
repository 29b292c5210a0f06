"""Whether two commits of a project's repository merge cleanly, with no checkout."""

import asyncio
import tempfile
from pathlib import Path

from core.git.command import ensure_git_folder, git, object_id, output_of
from core.git.mirror import Mirror


async def conflict(mirror: Mirror, ours: str, theirs: str) -> bool:
    await mirror.require(ours)
    await mirror.require(theirs)
    # What the merge writes stays out of the mirror, which every sandbox of the project can read.
    with await asyncio.to_thread(tempfile.TemporaryDirectory, prefix="threadsmith-merge-") as scratch:
        folder, objects = Path(scratch), str(mirror.path / "objects")
        await asyncio.to_thread(ensure_git_folder, folder, ours, borrows=objects)
        options = ("--write-tree", "--name-only", "--no-messages", "--allow-unrelated-histories")
        process = await git(folder, "merge-tree", *options, object_id(ours), object_id(theirs))
    if process.code == 1 and process.stdout and not process.stop:
        return True
    output_of(process, "merge")
    return False
