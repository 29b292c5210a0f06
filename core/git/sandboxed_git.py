"""Runs our git on a session's files: inside the sandbox, with a scratch .git in place of the agent's."""

import asyncio
import os
import re
import shutil
import tempfile
import time
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from core.git.agent_git import AgentGit
from core.git.checkout_state import CheckoutState
from core.git.command import GIT_SECONDS, NO_CONFIG, ensure_git_folder
from core.sandbox.folder import DRAFT_PREFIX, Parts
from core.sandbox.launcher import Launcher
from core.sandbox.layout import ensure_files
from core.sandbox.processes import Bounds, Process

LOW_DISK_GRACE_SECONDS = 3


def script(name: str) -> str:
    """A file of shell functions, of which the first argument picks one."""
    return "\n".join(
        [*(files(__package__).joinpath(each).read_text() for each in ("sandboxed_git.sh", name)), '"$@"']
    )


@dataclass(frozen=True)
class SandboxedGit:
    launcher: Launcher
    script: str
    like: str
    """Any id of the repository's."""

    @property
    def checkout(self) -> str:
        return str(self.launcher.visible.checkout)

    async def run(
        self, scratch: Path, *arguments: str, bounds: Bounds | None = None, writes: bool = False
    ) -> Process:
        """With `writes`, it may change the checkout."""
        argv, visible = ["/bin/sh", "-c", self.script, "chore", *arguments], self.launcher.visible
        env = {"STORE": str(visible.store / "objects"), "UPSTREAM": str(visible.upstream), **NO_CONFIG}
        return await self.launcher.chore(
            argv, env, scratch, bounds or self.bounds(GIT_SECONDS), writes=writes
        )

    def bounds(self, seconds: float) -> Bounds:
        """Under the disk's floor a small job may still finish; a large one may not take the rest."""
        grace, disk = time.monotonic() + LOW_DISK_GRACE_SECONDS, self.launcher.host.disk

        async def lacks_room() -> bool:
            return time.monotonic() > grace and await disk.is_still_low()

        return Bounds(seconds, disk_is_low=lacks_room)

    @asynccontextmanager
    async def scratch(self, own: AgentGit | None = None, paths: Collection[str] = ()) -> AsyncIterator[Path]:
        """Its .git stages files as `own` would, and its file `paths` lists these."""
        scratch = await asyncio.to_thread(self._make_scratch, own, paths)
        # After a cancellation, which a large one would hold up, it goes with the run's folder.
        try:
            yield scratch
        except Exception:
            await self._remove(scratch)
            raise
        await self._remove(scratch)

    async def _remove(self, scratch: Path) -> None:
        await asyncio.to_thread(shutil.rmtree, scratch, ignore_errors=True)
        self.launcher.share.disk.may_have_shrunk()

    def give_git_folder(self, scratch: Path) -> None:
        folders = self.launcher.folders
        borrows = os.path.relpath(folders.store / "objects", scratch / ".git/objects")
        ensure_git_folder(scratch / ".git", self.like, borrows=borrows, branch="main")
        excluded = (f"{DRAFT_PREFIX}*", *CheckoutState(folders.state).read().products)
        ensure_files(scratch / ".git", {"info/exclude": "".join(f"{line}\n" for line in excluded)})
        with suppress(FileNotFoundError):
            shutil.copyfile(folders.store / "shallow", scratch / ".git/shallow")

    def _make_scratch(self, own: AgentGit | None, paths: Collection[str]) -> Path:
        self.give_git_folder(scratch := Path(tempfile.mkdtemp(dir=self.launcher.run_folder)))
        if paths:
            (scratch / "paths").write_bytes(b"".join(os.fsencode(path) + b"\0" for path in paths))
        if own:
            inside = (Path(name) for name in own.worktrees if not name.startswith("/"))
            worktrees = (exclude_pattern(path.parts).encode() for path in inside)
            excludes = scratch / ".git/info/exclude"
            excludes.write_bytes(b"\n".join([own.excludes, excludes.read_bytes(), *worktrees]))
            with (scratch / ".git/config").open("a") as config:
                config.write("[core]\n\tsafecrlf = false\n")
                config.writelines(f"\t{key.partition('.')[2]} = {to}\n" for key, to in own.staging.items())
        return scratch


def parse_attributes(listing: bytes) -> list[tuple[str, str, str]]:
    """Reads `check-attr -z`: a path, an attribute's name and its value in each row."""
    fields = os.fsdecode(listing).split("\0")
    return list(zip(fields[::3], fields[1::3], fields[2::3], strict=False))


def exclude_pattern(parts: Parts) -> str:
    """One line that matches this path. What a line can't hold is matched by ?."""
    escaped = re.sub(r"([\\*?\[ ])", r"\\\1", "/".join(parts))
    return "/" + re.sub("[\r\n\ud800-\udfff]", "?", escaped)
