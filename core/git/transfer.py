"""Gives a sub-agent or a fork, which has a store of its own, what it starts from."""

import asyncio
import shutil
from pathlib import Path

from core.errors import WorkspaceError
from core.git.change import Change
from core.git.snapshots import Store, revisions


async def hand_down(parent: Store, child: Store, change: Change, *, logs: bool = False) -> None:
    """The change, and the files that people attached."""
    theirs, ours = parent.folders, child.folders
    try:
        await asyncio.to_thread(child.create, like=change.head)
        await asyncio.to_thread(_copy_folder, theirs.inputs, ours.inputs)
        if logs:
            await asyncio.to_thread(_copy_folder, theirs.logs, ours.logs)
    except OSError as error:
        raise WorkspaceError(
            f"Can't copy the thread's files: {error}. Check the server's data folder."
        ) from None
    if not await child.has_all(change):
        await parent.copy_to(child, *revisions(change))


def _copy_folder(old: Path, new: Path) -> None:
    if old.is_dir():
        shutil.copytree(old, new, symlinks=True, dirs_exist_ok=True)
