"""One run's hold on a session's checkout. Each method that needs the checkout waits for it."""

import asyncio
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from core.config.secrets import Secrets
from core.decoding import readable_name
from core.environment.environment import Environment, Provisions
from core.errors import FileError, WorkspaceError
from core.git.changes import FileChange
from core.git.linked_content import LinkedContent, survey
from core.git.mirror import Base
from core.git.snapshots import Store
from core.git.spares import Spare
from core.git.worktree import Worktree
from core.sandbox import commands
from core.sandbox.background import Background
from core.sandbox.commands import CommandResult
from core.sandbox.folder import Folder
from core.sandbox.launcher import Job, Launcher
from core.sandbox.layout import RUN_PREFIX, STAGE_PREFIX, remove_tree
from core.sandbox.processes import Process
from core.workspace import outputs
from core.workspace.files import Files, Place
from core.workspace.outputs import OutputFile
from core.workspace.skill_files import Supply, supply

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
        provisions: Provisions,
        spare: Spare,
    ) -> None:
        self.is_confined = launcher.is_confined
        self.host = launcher.host
        self.limits = launcher.project.limits
        self.checkout_path = str(launcher.visible.checkout)
        self.output_path = str(launcher.visible.output)
        self.inputs_path = str(launcher.visible.inputs)
        self.snapshot_lost = False
        self.launcher = self._launcher = launcher
        self.store = self._store = store
        self._base = base
        self._secrets = secrets
        self._folders = store.folders
        self._files = Files(store.folders, launcher.visible)
        self._worktree = Worktree(launcher, store, base)
        self._environment = Environment(launcher, self._worktree, secrets, provisions)
        self._linked: LinkedContent | None = None
        self.background = Background(launcher, secrets)
        self._setting_up = asyncio.create_task(asyncio.to_thread(self._set_up, open_runs))
        self._preparing = asyncio.create_task(self._prepare(snapshot, spare))

    @property
    def base(self) -> Base:
        return self._base

    async def ready(self) -> bool:
        """True if the checkout had to be made, False if it was found."""
        return await asyncio.shield(self._preparing)

    async def start_network(self) -> None:
        """Ahead of a command, while the checkout may still be under way. The command reports a failure."""
        with suppress(WorkspaceError):
            await self._launcher.network()

    async def resume(self) -> bool:
        """For a run that has waited with this left open. False if the checkout has gone meanwhile."""
        self._preparing = asyncio.create_task(asyncio.sleep(0, result=False))
        return await asyncio.to_thread(self._folders.checkout.is_dir)

    async def snapshot(self) -> str:
        await self.ready()
        with _on_disk("take a snapshot"):
            return await self._worktree.snapshot()

    async def changes(self, old: str, new: str) -> list[FileChange]:
        """If the snapshot `old` was lost, the changes since the base."""
        await self.ready()
        if old != self._base.commit and await self._store.is_complete(old):
            return await self._store.changes(old, new)
        base = await survey(self._folders.store, self._base.commit)
        return await self._store.changes(base.tree, new)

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
        self._base = self._worktree.base = base
        self._linked = None

    async def output_files(self) -> list[OutputFile]:
        await self.ready()
        return await asyncio.to_thread(outputs.list_outputs, Folder(self._folders.output))

    async def read_output(self, name: str, limit: int) -> bytes:
        await self.ready()
        return await asyncio.to_thread(outputs.read_output, Folder(self._folders.output), name, limit)

    async def run(self, command: str, seconds: float, *, read_only: bool = False) -> CommandResult:
        """Setup and services come first. If they fail, a trial raises EnvironmentBroken."""
        problems = await self.provide(read_only=read_only)
        seconds = min(seconds, self.limits.time.total_seconds())
        result = await commands.execute(self._launcher, Job(command, read_only), seconds, self._secrets)
        return replace(result, problems=tuple(problems))

    async def provide(self, *, read_only: bool = False) -> list[str]:
        """Runs setup and starts the services, unless that is done. Returns the problems not yet told."""
        await self._ready_to_run()
        if read_only:
            await self.background.stop(lambda process: process.may_write)
        with _on_disk("set up the project"):
            return await self._environment.provide(read_only=read_only)

    async def set_up_again(self) -> CommandResult:
        """Lets the files as they are now reach public hosts, so the caller must have leave for that."""
        await self._ready_to_run()
        with _on_disk("set up the project"):
            return await self._environment.set_up_again()

    async def lock_changes(self, tree: str, limit: int) -> str:
        """A diff of the lock files, from those that setup ran on."""
        installed, paths = await self._environment.stale_locks(tree)
        return await self._store.diff(installed, tree, limit, self._secrets, paths) if paths else ""

    async def newly_stale_locks(self) -> list[str]:
        """The lock files that differ from those that setup ran on, once for each state of them."""
        with _on_disk("look at the lock files"):
            return await self._environment.newly_stale_locks()

    async def unpushable(self) -> list[str]:
        """The changed paths that a push can't carry: those in submodules, and LFS files."""
        await self.ready()
        with _on_disk("look at the files"):
            return await self._worktree.unpushable()

    async def require_pushable(self, place: Place) -> None:
        if not (path := place.checkout_path):
            return
        self._linked = self._linked or await survey(self._folders.store, self._base.commit)
        if module := next((each for each in self._linked.links if f"{path}/".startswith(f"{each}/")), None):
            raise FileError(
                f"{path} is in the submodule {readable_name(module)}, so a change to it can't be pushed. "
                "Say what should change in that repository."
            )
        if self._linked.has_lfs and await self._worktree.is_lfs(path):
            raise FileError(
                f"{path} is kept in Git LFS, so a change to it can't be pushed. Say what should change."
            )

    async def save_log(self, text: str) -> str:
        """Returns where the agent can read it."""
        await self.ready()
        with _on_disk("save the output"):
            path = await asyncio.to_thread(commands.save_log, self._folders.logs, text)
        return str(self._launcher.as_seen(path))

    async def supply_skill(self, name: str, files: Sequence[Supply]) -> str:
        """Returns where the agent finds them."""
        await self.ready()
        with _on_disk("copy the skill's files"):
            await asyncio.to_thread(supply, self._folders.skills, name, files, self._secrets)
        return str(self._launcher.visible.skills / name)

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
        return await self._worktree.list_files(folder.area.visible, folder.parts, patterns)

    async def search(self, place: Place, pattern: str) -> Process:
        return await self._worktree.search(place.area.visible, place.parts, pattern)

    async def close(self) -> None:
        self._preparing.cancel()
        await self._launcher.close()
        await asyncio.gather(self._preparing, self._setting_up, return_exceptions=True)
        # If this takes a while, its thread carries on.
        removal = asyncio.get_running_loop().run_in_executor(None, self._launcher.tidy_up)
        await asyncio.wait([removal], timeout=TIDY_SECONDS)

    async def _ready_to_run(self) -> None:
        await self.ready()
        if self._launcher.host.disk_is_low():
            raise WorkspaceError(
                "Not run: the server's disk is almost full. The operator must free some space."
            )

    def _set_up(self, open_runs: Collection[Path]) -> None:
        self._store.create(like=self._base.commit)
        for folder in self._folders.root.glob(f"{RUN_PREFIX}*"):
            if folder not in open_runs:
                remove_tree(folder)
        for stage in self._folders.root.glob(f"{STAGE_PREFIX}*"):
            if not stage.is_symlink():
                remove_tree(stage)
        self._launcher.set_up()

    async def _prepare(self, snapshot: str | None, spare: Spare) -> bool:
        with _on_disk("make the checkout"):
            # Shielded: a thread can't be cancelled, and `close` must know when it has stopped writing.
            await asyncio.shield(self._setting_up)
            await self._store.mirror.require(self._base.commit)
            if self._folders.checkout.is_dir():
                await asyncio.to_thread(self._worktree.remove_stale_locks)
                return False
            if snapshot and not await self._store.is_complete(snapshot):
                snapshot, self.snapshot_lost = None, True
            await self._worktree.create(snapshot or self._base.commit, spare)
            return True


@contextmanager
def _on_disk(purpose: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise WorkspaceError(f"Can't {purpose}: {error.strerror}. Check the server's data folder.") from None
