"""Gives a checkout its private copy of a prepared environment, and overwrites nothing of the agent's.

Large folders lie under the checkout as an overlay. Small ones are copied, since git can't rename a folder
of which an overlay's lower half has a part. Where there are no overlays, all is copied, ahead of time.
"""

import asyncio
import os
import sys
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path, PurePosixPath
from secrets import token_hex

import structlog

from core.decoding import readable_name
from core.environment.prepared import STAGE_PREFIX, Prepared, new_id
from core.errors import FileError, MissingFile, WorkspaceError
from core.git.sandboxed_git import exclude_pattern
from core.git.trees import entries
from core.git.worktree import Worktree
from core.sandbox.folder import Folder, Parts
from core.sandbox.launcher import Host, Launcher
from core.sandbox.layout import remove_tree
from core.sandbox.processes import Bounds, Program, in_thread, run

COPY_SECONDS = 1800
_COPY = ("cp", "-a", "--reflink=auto") if sys.platform == "linux" else ("cp", "-RPp")

logger = structlog.get_logger()


class Copier:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._has_overlays: bool | None = None
        self._probing = asyncio.Lock()
        self._restocking: dict[str, asyncio.Task[None]] = {}

    async def hand_out(self, prepared: Prepared, worktree: Worktree, *, may_overlay: bool = True) -> bool:
        """Call `clear_away` first. Returns whether the large folders lie under it as an overlay."""
        launcher, record = worktree.launcher, prepared.record
        is_layered = bool(record.large) and may_overlay and await self._overlays_work(launcher)
        copy = launcher.run_folder / token_hex(4)
        try:
            await self._take_copy(prepared, copy, whole=not is_layered)
            if record.naming_stage:
                await in_thread(relocate, prepared, copy, launcher.folders.root)
            places = await asyncio.to_thread(_places, prepared, Folder(launcher.folders.root))
            # Noted first, so that a kill between the moves leaves nothing that passes for a change.
            await _note(worktree, [parts for each in places.values() for parts in each])
            for half in ("small", *(() if is_layered else ("large",))):
                await in_thread(_move, copy / half, places[half], Folder(launcher.folders.root))
        finally:
            await in_thread(remove_tree, copy)
        if record.large and may_overlay and not is_layered:
            self._restock(prepared)
        if not (is_layered and await self.lay_under(prepared, launcher)):
            return False
        if await asyncio.to_thread(_has_all, Folder(launcher.reach(launcher.folders.root)), places["large"]):
            return True
        # A folder that the agent removed and made again hides all that lies beneath it.
        await clear_away(worktree)
        return await self.hand_out(prepared, worktree, may_overlay=False)

    async def lay_under(self, prepared: Prepared, launcher: Launcher) -> bool:
        """False if there are no overlays here."""
        if not await self._overlays_work(launcher):
            return False
        areas = {parts[0] for parts in prepared.record.large}
        await launcher.lay_under({launcher.folders.root / area: prepared.large.root / area for area in areas})
        return True

    async def close(self) -> None:
        for task in self._restocking.values():
            task.cancel()
        await asyncio.gather(*self._restocking.values(), return_exceptions=True)

    async def _take_copy(self, prepared: Prepared, target: Path, *, whole: bool) -> None:
        await asyncio.to_thread(target.mkdir)
        if prepared.record.small:
            await copy_tree(self._host, prepared.small.root, target / "small")
        if whole and prepared.record.large:
            if restocking := self._restocking.get(prepared.id):
                await asyncio.wait([restocking])
            try:
                await asyncio.to_thread((prepared.folder / "spare").rename, target / "large")
            except OSError:
                await self._host.disk.make_room(prepared.record.size)
                await copy_tree(self._host, prepared.large.root, target / "large")

    def _restock(self, prepared: Prepared) -> None:
        if prepared.id not in self._restocking and self._host.disk.has_room(2 * prepared.record.size):
            self._restocking[prepared.id] = asyncio.create_task(self._make_spare(prepared))
            self._restocking[prepared.id].add_done_callback(lambda _: self._restocking.pop(prepared.id))

    async def _make_spare(self, prepared: Prepared) -> None:
        draft = prepared.folder / f"spare-{os.getpid()}"
        if not (lease := prepared.lease()):
            return
        with closing(lease):
            try:
                await in_thread(remove_tree, draft)
                await copy_tree(self._host, prepared.large.root, draft)
                await flush(draft)
                await asyncio.to_thread(draft.rename, prepared.folder / "spare")
            except (WorkspaceError, OSError) as error:
                logger.warning("No copy of an environment could be made ahead", cause=str(error))
            finally:
                await in_thread(remove_tree, draft)

    async def _overlays_work(self, launcher: Launcher) -> bool:
        async with self._probing:
            if self._has_overlays is None:
                self._has_overlays = await launcher.try_overlay()
            return self._has_overlays


async def clear_away(worktree: Worktree) -> None:
    """Removes the earlier environment, with all that was since put in its folders but for tracked files."""
    launcher = worktree.launcher
    await launcher.remove_overlays()
    installed = (await worktree.state.facts()).installed
    await worktree.state.note(environment=None, planned=None)
    if installed:
        listed = await entries(launcher.folders.store, await worktree.snapshot())
        tracked = (f"{launcher.folders.checkout.name}/{entry.path}" for entry in listed)
        trash = launcher.run_folder / token_hex(4)
        await in_thread(_give_up, Folder(launcher.folders.root), installed, tracked, trash)
        await worktree.state.note(installed=())


async def copy_tree(host: Host, source: Path, target: Path) -> None:
    program = Program([*_COPY, str(source), str(target)], {"PATH": os.defpath})
    if not (process := await run(program, Bounds(COPY_SECONDS, disk_is_low=host.disk.is_still_low))).ok:
        raise WorkspaceError(
            f"Can't copy what setup installed: {process.complaint}. Check the server's disk."
        )


async def flush(folder: Path) -> None:
    """So that a power cut can't leave empty files in what counts as finished."""
    await run(Program(["sync", "-f", str(folder)], {"PATH": os.defpath}), Bounds(COPY_SECONDS))


def relocate(prepared: Prepared, copy: Path, root: Path) -> None:
    """With no mounts, setup wrote its own folder's path into its files. They get a link to `root` instead.

    The link's name is as long as that folder's, so that it can be replaced in binary files too.
    """
    name = root.name if root.parent == prepared.folder.parent else f"{STAGE_PREFIX}{new_id(time.time())}"
    if name != root.name:
        (prepared.folder.parent / name).symlink_to(root)
    old = f"{STAGE_PREFIX}{prepared.id}"
    for parts in prepared.record.naming_stage:
        path = copy.joinpath(*parts)
        status = path.lstat()
        if path.is_symlink():
            target = str(path.readlink()).replace(old, name)
            path.unlink()
            path.symlink_to(target)
        else:
            path.chmod(0o600)
            path.write_bytes(path.read_bytes().replace(old.encode(), name.encode()))
            path.chmod(status.st_mode)
            os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def _places(prepared: Prepared, target: Folder) -> dict[str, list[Parts]]:
    record = prepared.record
    return {
        "small": list(_free_places(prepared.small.root, record.small, target)),
        "large": list(_free_places(prepared.large.root, record.large, target)),
    }


def _free_places(source: Path, products: Iterable[Parts], target: Folder) -> Iterator[Parts]:
    """Each product, or where `target` has a folder of that name, those parts of it that it lacks."""
    pending = list(products)
    for parts in pending:
        path = source.joinpath(*parts)
        try:
            if target.is_folder(parts) and path.is_dir() and not path.is_symlink():
                pending += [(*parts, each.name) for each in path.iterdir()]
        except MissingFile:
            yield parts
        except FileError:
            continue


def _has_all(folder: Folder, places: Iterable[Parts]) -> bool:
    try:
        for parts in places:
            folder.is_folder(parts)
    except FileError:
        return False
    return True


async def _note(worktree: Worktree, places: Collection[Parts]) -> None:
    area = worktree.launcher.folders.checkout.name
    await worktree.exclude(exclude_pattern(parts[1:]) for parts in places if parts[0] == area)
    await worktree.state.note(installed=tuple(readable_name("/".join(parts)) for parts in places))


def _move(source: Path, paths: Collection[Parts], target: Folder) -> None:
    for parts in paths:
        # The agent may have removed the folder around it.
        with suppress(MissingFile):
            target.adopt(parts, source.joinpath(*parts))


def _give_up(source: Folder, paths: Collection[str], spared: Iterable[str], trash: Path) -> None:
    """One rename each. A folder with a spared file inside stays whole."""
    needed = {str(part) for path in map(PurePosixPath, spared) for part in (path, *path.parents)}
    trash.mkdir()
    for number, path in enumerate(set(paths) - needed):
        with suppress(FileError):
            source.give_up(tuple(path.split("/")), trash / str(number))
    remove_tree(trash)
