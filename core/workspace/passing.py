"""Passes snapshots between a session and its sub-agents. Each has a store and a checkout of its own."""

import asyncio
import shutil

from core.workspace.errors import WorkspaceError
from core.workspace.merging import Merge, merge, scratch_commit
from core.workspace.store import Store


async def hand_down(parent: Store, child: Store, base: str, tree: str) -> None:
    """Gives a sub-agent the snapshot that it starts from, and the files that people attached."""
    try:
        await asyncio.to_thread(child.create, like=base)
        await asyncio.to_thread(
            shutil.copytree, parent.folders.inputs, child.folders.inputs, symlinks=True, dirs_exist_ok=True
        )
    except OSError as error:
        raise WorkspaceError(f"Can't make the sub-agent's folders: {error}.") from None
    await parent.copy_to(child, tree)
    if (tracked := await parent.tracked(base)) != base:
        await parent.copy_to(child, tracked)
        await child.note_merge(base, tracked)


async def hand_up(child: Store, parent: Store, *, start: str, theirs: str, ours: str) -> Merge:
    """Works out `ours` with the change from `start` to `theirs` in it. No checkout is touched."""
    await child.copy_to(parent, theirs)
    ancestor = await scratch_commit(parent, start, [])
    return await merge(parent, ours, [ancestor], await scratch_commit(parent, theirs, [ancestor]))
