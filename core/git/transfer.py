"""Passes snapshots between a session and its sub-agents or forks, which have stores of their own."""

import asyncio
import shutil
from pathlib import Path

from core.errors import WorkspaceError
from core.git.merging import Merge, merge, scratch_commit
from core.git.snapshots import Store


async def hand_down(parent: Store, child: Store, base: str, tree: str | None, *, logs: bool = False) -> None:
    """Gives a new session the snapshot that it starts from, and the files that people attached."""
    theirs, ours = parent.folders, child.folders
    try:
        await asyncio.to_thread(child.create, like=base)
        await asyncio.to_thread(_copy_folder, theirs.inputs, ours.inputs)
        if logs:
            await asyncio.to_thread(_copy_folder, theirs.logs, ours.logs)
    except OSError as error:
        raise WorkspaceError(
            f"Can't copy the thread's files: {error}. Check the server's data folder."
        ) from None
    if not tree:
        return
    await parent.copy_to(child, tree)
    if (tracked := await parent.tracked(base)) != base:
        await parent.copy_to(child, tracked)
        await child.note_merge(base, tracked)


def _copy_folder(old: Path, new: Path) -> None:
    if old.is_dir():
        shutil.copytree(old, new, symlinks=True, dirs_exist_ok=True)


async def hand_up(child: Store, parent: Store, *, start: str, theirs: str, ours: str) -> Merge:
    """Works out `ours` with the change from `start` to `theirs` in it. No checkout is touched."""
    await child.copy_to(parent, theirs)
    ancestor = await scratch_commit(parent, start, [])
    return await merge(parent, ours, [ancestor], await scratch_commit(parent, theirs, [ancestor]))
