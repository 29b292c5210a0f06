"""One run's hold on a session's checkout. Every method waits until the checkout is there."""

import asyncio
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from core.config.secrets import Secrets
from core.workspace import commands, outputs
from core.workspace.changes import FileChange
from core.workspace.commands import CommandResult
from core.workspace.errors import WorkspaceError
from core.workspace.files import Files, Place
from core.workspace.folder import Folder
from core.workspace.launcher import Launcher
from core.workspace.layout import RUN_PREFIX, remove_tree
from core.workspace.mirror import Base
from core.workspace.outputs import OutputFile
from core.workspace.processes import Bounds, Process
from core.workspace.store import Store
from core.workspace.worktree import Worktree

TIDY_SECONDS = 0.2


class Workspace:
    def __init__(
        self,
        launcher: Launcher,
        store: Store,
        base: Base,
        snapshot: str | None,
        secrets: Secrets,
        open_runs: Collection[Path],
    ) -> None:
        self.checkout_path = str(launcher.visible.checkout)
        self.output_path = str(launcher.visible.output)
        self.inputs_path = str(launcher.visible.inputs)
        self.snapshot_lost = False
        self._launcher = launcher
        self.store = self._store = store
        self._base = base
        self._secrets = secrets
        self._folders = store.folders
        self._files = Files(store.folders, launcher.visible)
        self._worktree = Worktree(launcher, store, base)
        self._setting_up = asyncio.create_task(asyncio.to_thread(self._set_up, open_runs))
        self._preparing = asyncio.create_task(self._prepare(snapshot))

    async def ready(self) -> bool:
        """True if the checkout had to be made, False if it was found."""
        return await asyncio.shield(self._preparing)

    async def snapshot(self) -> str:
        await self.ready()
        with _on_disk("take a snapshot"):
            return await self._worktree.snapshot()

    async def changes(self, old: str, new: str) -> list[FileChange]:
        """If the snapshot `old` was lost, the changes since the base."""
        await self.ready()
        is_there = old == self._base.commit or await self._store.is_complete(old)
        return await self._store.changes(old if is_there else self._base.commit, new)

    async def diff(self, old: str, new: str, limit: int) -> str:
        await self.ready()
        return await self._store.diff(old, new, limit, self._secrets)

    async def restore(self, tree: str) -> None:
        """Makes the files those of `tree`. Ignored files, and the agent's own .git, stay as they are."""
        await self.ready()
        with _on_disk("restore the files"):
            await self._worktree.restore(tree)

    def move_base(self, base: Base) -> None:
        """After a merge: snapshots take from the base which ignored files and submodules are tracked."""
        self._base, self._worktree = base, replace(self._worktree, base=base)

    async def output_files(self) -> list[OutputFile]:
        await self.ready()
        return await asyncio.to_thread(outputs.list_outputs, Folder(self._folders.output))

    async def read_output(self, name: str, limit: int) -> bytes:
        await self.ready()
        return await asyncio.to_thread(outputs.read_output, Folder(self._folders.output), name, limit)

    async def run(self, command: str, seconds: float, *, read_only: bool = False) -> CommandResult:
        await self.ready()
        disk_is_low = self._launcher.host.disk_is_low
        if disk_is_low():
            raise WorkspaceError(
                "Not run: the server's disk is almost full. The operator must free some space."
            )
        bounds = Bounds(seconds, commands.MOST_OUTPUT, commands.KEPT_HEAD, commands.KEPT_TAIL, disk_is_low)
        process = await self._launcher.command(command, bounds, read_only=read_only)
        return await asyncio.to_thread(commands.result_of, process, self._secrets)

    async def save_log(self, text: str) -> str:
        """Returns where the agent can read it."""
        await self.ready()
        with _on_disk("save the output"):
            path = await asyncio.to_thread(commands.save_log, self._folders.logs, text)
        return str(self._launcher.as_seen(path))

    async def resolve(self, path: str) -> Place:
        await self.ready()
        return await asyncio.to_thread(self._files.resolve, path)

    async def is_folder(self, place: Place) -> bool:
        return await asyncio.to_thread(place.area.folder.is_folder, place.parts)

    async def read(self, place: Place, limit: int) -> bytes:
        return await asyncio.to_thread(place.area.folder.read, place.parts, limit)

    async def write(self, place: Place, content: bytes) -> None:
        await asyncio.to_thread(place.area.folder.replace, place.parts, content, self._launcher.run_folder)

    async def list_files(self, folder: Place, patterns: Sequence[str]) -> Process:
        return await self._worktree.list_files(folder, patterns)

    async def search(self, place: Place, pattern: str) -> Process:
        return await self._worktree.search(place, pattern)

    async def close(self) -> None:
        self._preparing.cancel()
        await self._launcher.close()
        await asyncio.gather(self._preparing, self._setting_up, return_exceptions=True)
        # If this takes a while, its thread carries on.
        removal = asyncio.get_running_loop().run_in_executor(None, remove_tree, self._launcher.run_folder)
        await asyncio.wait([removal], timeout=TIDY_SECONDS)

    def _set_up(self, open_runs: Collection[Path]) -> None:
        self._store.create(like=self._base.commit)
        for folder in self._folders.root.glob(f"{RUN_PREFIX}*"):
            if folder not in open_runs:
                remove_tree(folder)
        self._launcher.set_up()

    async def _prepare(self, snapshot: str | None) -> bool:
        with _on_disk("make the checkout"):
            # Shielded: a thread can't be cancelled, and `close` must know when it has stopped writing.
            await asyncio.shield(self._setting_up)
            await self._store.mirror.require(self._base.commit)
            if self._folders.checkout.is_dir():
                await asyncio.to_thread(self._worktree.remove_stale_locks)
                return False
            if snapshot and not await self._store.is_complete(snapshot):
                snapshot, self.snapshot_lost = None, True
            await self._worktree.create(snapshot or self._base.commit)
            return True


@contextmanager
def _on_disk(purpose: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise WorkspaceError(f"Can't {purpose}: {error.strerror}. Check the server's data folder.") from None
