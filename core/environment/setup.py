"""Runs a project's setup: once on the configured branch's own files, and again on the agent's if allowed.

The first runs in a checkout and a home of its own, at the paths where commands later see theirs. Only
what it made moves over, once the secrets are out. So the agent's files are neither run nor put at risk.
"""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from secrets import token_hex
from typing import ParamSpec

from core.config.disguises import disguises
from core.config.projects import Project
from core.config.secrets import Secrets
from core.decoding import readable_name
from core.environment import scrubbing, transplant
from core.errors import EnvironmentBroken, FileError
from core.git.command import GIT_SECONDS
from core.git.mirror import Base
from core.git.snapshots import Store
from core.git.trees import entries
from core.git.worktree import Worktree, exclude_pattern
from core.sandbox import commands
from core.sandbox.commands import CommandResult
from core.sandbox.folder import Folder, Parts
from core.sandbox.launcher import Job, Launcher
from core.sandbox.layout import STAGE_PREFIX, Layout, make_private, remove_tree
from core.sandbox.processes import Bounds, Program, run, to_the_end
from core.sandbox.proxy.gate import Permit, anybody

# Only caches that nothing needs after the install, since commands never see them.
CACHES = {
    "PIP_CACHE_DIR": "pip",
    "UV_CACHE_DIR": "uv",
    "npm_config_cache": "npm",
    "COMPOSER_CACHE_DIR": "php",
}
# File times come from a coarser clock.
CLOCK_SLACK_SECONDS = 2

P = ParamSpec("P")


@dataclass(frozen=True)
class Setup:
    project: Project
    command: str
    secrets: Secrets
    launcher: Launcher
    worktree: Worktree
    cache: Path

    async def run_trusted(self) -> None:
        """Raises EnvironmentBroken, and then has changed nothing but the cache."""
        variables, store = self._secret_variables(), self.worktree.store
        commit = await store.mirror.trusted_commit(self.worktree.base.commit)
        async with self._stage(commit) as stage:
            before = await asyncio.to_thread(transplant.inventory, stage.folders.checkout)
            await asyncio.to_thread(make_private, self.cache)
            began = time.time() - CLOCK_SLACK_SECONDS
            try:
                result = await self._run(stage, self.cache, variables)
            finally:
                await _whole(scrubbing.weed_out, self.cache, self._forms, began)
            if not result.ok:
                raise EnvironmentBroken(self.failure(result))
            await self._take_over(stage.folders, before)
        await self._outdate_products(commit)
        await self.note_done(commit)

    async def note_done(self, tree: str) -> None:
        base = self.worktree.base.commit
        await self.worktree.state.note(command=self.command, tree=tree, base=base, failed_in=None)

    async def run_again(self, permit: Permit) -> CommandResult:
        """In place and without secrets. It gets a copy of the cache: installers fail on a read-only one."""
        folder = self.launcher.run_folder / token_hex(4)
        launcher = self.launcher.another(self.launcher.folders, folder, permit)
        try:
            await _whole(launcher.set_up)
            await asyncio.to_thread(make_private, self.cache)
            copy = Program(["cp", "-RPp", str(self.cache), str(folder / "cache")], {"PATH": os.defpath})
            await run(copy, Bounds(GIT_SECONDS, disk_is_low=launcher.host.disk_is_low))
            # Another session's setup may be writing to the original, or was killed before it tidied up.
            await _whole(scrubbing.weed_out, folder / "cache", self._forms)
            return await self._run(launcher, folder / "cache", {})
        finally:
            await to_the_end(asyncio.create_task(_dismantle(launcher, folder)))

    def failure(self, result: CommandResult) -> str:
        return commands.describe_failure("The project's setup", result)

    @property
    def _forms(self) -> list[bytes]:
        values = (self.secrets.get(name) or "" for name in self.project.setup_secrets)
        return [form.encode() for form in disguises(values)]

    def _secret_variables(self) -> dict[str, str]:
        values = {name: self.secrets.get(name) or "" for name in self.project.setup_secrets}
        if missing := [name for name, value in values.items() if not value]:
            raise EnvironmentBroken(
                f"The project's setup needs {', '.join(missing)}. "
                "Whoever runs Threadsmith must put that in .env or the environment."
            )
        return values

    async def _run(self, launcher: Launcher, cache: Path, variables: Mapping[str, str]) -> CommandResult:
        seen = launcher.place_of(cache, "cache")
        env = {"CACHE_DIR": str(seen)} | {name: str(seen / folder) for name, folder in CACHES.items()}
        job = Job(self.command, env=env, secrets=variables, folders={cache: seen})
        return await commands.execute(launcher, job, self.project.setup_timeout.total_seconds(), self.secrets)

    @asynccontextmanager
    async def _stage(self, commit: str) -> AsyncIterator[Launcher]:
        root = self.launcher.folders.root / f"{STAGE_PREFIX}{token_hex(4)}"
        store = Store(Layout(root), self.worktree.store.mirror)
        launcher = self.launcher.another(store.folders, root / "run", anybody)
        try:
            await _whole(store.create, commit)
            await _whole(launcher.set_up)
            await Worktree(launcher, store, Base(self.worktree.base.branch, commit)).create(commit)
            yield launcher
        finally:
            await to_the_end(asyncio.create_task(_dismantle(launcher, root)))
        if not launcher.is_confined:
            # With no mounts, the paths that setup wrote into its files lead here.
            await asyncio.to_thread(root.symlink_to, ".")

    async def _take_over(self, stage: Layout, before: set[Parts]) -> None:
        folders, state = self.launcher.folders, self.worktree.state
        checkout, home = Folder(folders.checkout), Folder(folders.home)
        for folder in (stage.checkout, stage.home):
            await _whole(scrubbing.blank_out, folder, self._forms)
        await self._clear_away_earlier(stage.root)
        made = await asyncio.to_thread(transplant.newcomers, stage.checkout, before, checkout)
        kept = await asyncio.to_thread(transplant.newcomers, stage.home, (), home)
        # Noted first, so that a kill between the moves leaves nothing that passes for a change.
        products = sorted({*(await state.facts()).products, *map(exclude_pattern, made)})
        installed = [(folders.checkout.name, *parts) for parts in made]
        installed += [(folders.home.name, *parts) for parts in kept]
        names = tuple(readable_name("/".join(parts)) for parts in installed)
        await state.note(products=tuple(products), installed=names)
        await _whole(transplant.move, stage.checkout, made, checkout)
        await _whole(transplant.move, stage.home, kept, home)
        with suppress(FileError):
            listing = "".join(f"{line}\n" for line in products).encode()
            await _whole(checkout.replace, (".git", "info", "exclude"), listing, self.launcher.run_folder)

    async def _clear_away_earlier(self, trash: Path) -> None:
        """Otherwise the old versions of packages would stay. What has become a tracked file does stay."""
        folders = self.launcher.folders
        if installed := (await self.worktree.state.facts()).installed:
            listed = await entries(folders.store, await self.worktree.snapshot())
            tracked = (f"{folders.checkout.name}/{entry.path}" for entry in listed)
            await _whole(transplant.clear_away, Folder(folders.root), installed, tracked, trash)

    async def _outdate_products(self, commit: str) -> None:
        """Otherwise `make` takes what setup built for newer than the edits that it never saw."""
        changes = await self.worktree.store.changes(commit, await self.worktree.snapshot())
        await asyncio.to_thread(_touch, Folder(self.launcher.folders.checkout), [c.path for c in changes])


def _touch(checkout: Folder, paths: list[str]) -> None:
    for path in paths:
        with suppress(FileError, OSError), checkout.open(tuple(path.split("/"))) as file:
            os.utime(file.fileno())


async def _dismantle(launcher: Launcher, folder: Path) -> None:
    await launcher.close()
    await asyncio.to_thread(remove_tree, folder)


async def _whole(work: Callable[P, None], *arguments: P.args, **named: P.kwargs) -> None:
    """A thread can't be cancelled, and its folder must not be removed under it."""
    await to_the_end(asyncio.create_task(asyncio.to_thread(work, *arguments, **named)))
