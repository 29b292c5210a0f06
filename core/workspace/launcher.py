"""Starts everything that one run starts, confined if there is a sandbox, and ends it all together."""

import asyncio
import os
import shutil
from collections.abc import Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from core.config.projects import Project
from core.workspace.bubblewrap import USER_ID, Bubblewrap, Network
from core.workspace.errors import WorkspaceError
from core.workspace.git import NO_CONFIG, ensure_files
from core.workspace.layout import INSIDE, Layout
from core.workspace.mounts import Hidden, host_mounts
from core.workspace.processes import Bounds, Process, Program, run
from core.workspace.toolchains import find_toolchains

_ENV = {
    "LANG": "C.UTF-8",
    "USER": "agent",
    "TERM": "dumb",
    "NO_COLOR": "1",
    "CI": "true",
    "PAGER": "cat",
    "GIT_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    # Bytecode would litter the diff, and it goes stale when a file is edited twice in one second.
    "PYTHONDONTWRITEBYTECODE": "1",
    # Otherwise a command that is stopped has printed nothing.
    "PYTHONUNBUFFERED": "1",
}
_ETC = {
    "passwd": f"agent:x:{USER_ID}:{USER_ID}:Threadsmith:{INSIDE.home}:/bin/sh\n",
    "group": f"agent:x:{USER_ID}:\n",
    "hosts": "127.0.0.1 localhost sandbox\n::1 localhost\n",
    "gitconfig": "[user]\n\tname = Threadsmith\n\temail = threadsmith@localhost\n",
}


@dataclass(frozen=True)
class Host:
    """What all runs have in common."""

    bubblewrap: Bubblewrap | None
    hidden: Hidden
    disk_is_low: Callable[[], bool]


class Launcher:
    def __init__(self, host: Host, project: Project, folders: Layout, run_folder: Path) -> None:
        self.host = host
        self.folders = folders
        self.run_folder = run_folder
        self.visible = INSIDE if host.bubblewrap else folders
        self._project = project
        self._mounts: list[str] = []
        self._toolchain_env: Mapping[str, str] = {}
        self._shell = "/bin/sh"
        self._network: Network | None = None
        self._network_turn = asyncio.Lock()
        self._running: set[asyncio.Task[Process]] = set()
        self._is_closed = False

    def set_up(self) -> None:
        toolchains = find_toolchains(os.environ, Path.home())
        self._toolchain_env = toolchains.env
        self._shell = shutil.which("bash", path=toolchains.env["PATH"]) or self._shell
        self.run_folder.mkdir(parents=True)
        ensure_files(self.run_folder, _ETC)
        # asdf and mise look for this file in every folder above the checkout.
        ensure_files(self.folders.root, {".tool-versions": toolchains.tool_versions})
        if self.host.bubblewrap:
            extra = self._project.mounts
            self._mounts = [
                *host_mounts([*toolchains.paths, *extra], [*toolchains.roots, *extra], self.host.hidden),
                *(
                    word
                    for name in _ETC
                    for word in ("--ro-bind", str(self.run_folder / name), f"/etc/{name}")
                ),
                *self._bind("--ro-bind", self.folders.upstream, self.folders.root / ".tool-versions"),
                *self._bind("--ro-bind", self.folders.inputs, self.folders.logs),
            ]

    def as_seen(self, path: Path) -> Path:
        return self.visible.root / path.relative_to(self.folders.root)

    async def command(self, command: str, bounds: Bounds, *, read_only: bool) -> Process:
        """Runs the agent's own command."""
        return await self._own(self._command(command, bounds, read_only))

    async def chore(
        self, argv: Sequence[str], scratch: Path, bounds: Bounds, *, writes: bool = False
    ) -> Process:
        """Runs our git on the agent's files. It can change `scratch`, and the checkout if it `writes`."""
        env = {**self._toolchain_env, **NO_CONFIG, "LANG": _ENV["LANG"]}
        cwd = self.as_seen(scratch)
        if not (bubblewrap := self.host.bubblewrap):
            return await self._own(run(Program(argv, env, cwd), bounds))
        readable = self._bind("--ro-bind-try", self.folders.checkout, self.folders.output, self.folders.store)
        writable = [scratch, self.folders.checkout] if writes else [scratch]
        mounts = ["--tmpfs", "/tmp", *self._mounts, *readable, *self._bind("--bind", *writable)]
        return await self._own(run(Program(bubblewrap.confine(argv, env, cwd, mounts, None), {}), bounds))

    async def close(self) -> None:
        self._is_closed = True
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)
        if self._network:
            self._network.close()

    async def _own(self, work: Coroutine[Any, Any, Process]) -> Process:
        if self._is_closed:
            work.close()
            raise WorkspaceError("The run has ended.")
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        return await task

    async def _command(self, command: str, bounds: Bounds, read_only: bool) -> Process:
        argv, env = [self._shell, "-c", command], self._command_env()
        if not (bubblewrap := self.host.bubblewrap):
            return await run(Program(argv, env, self.folders.checkout, merge_errors=True), bounds)
        async with self._network_turn:
            self._network = self._network or await bubblewrap.new_network()
        mounts = [
            *("--bind", str(self.folders.tmp), "/tmp", *self._mounts),
            *self._bind("--bind", self.folders.output, self.folders.home),
            *self._bind("--ro-bind" if read_only else "--bind", self.folders.checkout),
        ]
        confined = bubblewrap.confine(argv, env, INSIDE.checkout, mounts, self._network)
        return await run(Program(confined, {}, merge_errors=True), bounds)

    def _command_env(self) -> dict[str, str]:
        places = {"HOME": self.visible.home, "OUTPUT_DIR": self.visible.output, "TMPDIR": Path("/tmp")}
        if not self.host.bubblewrap:
            places |= {
                "TMPDIR": self.folders.tmp,
                "GIT_CONFIG_SYSTEM": self.run_folder / "gitconfig",
                # With its own .git deleted, git would find a repository around the data folder.
                "GIT_CEILING_DIRECTORIES": self.folders.root,
            }
        return {**_ENV, **self._toolchain_env, **{k: str(v) for k, v in places.items()}, **self._project.env}

    def _bind(self, option: str, *paths: Path) -> list[str]:
        return [word for path in paths for word in (option, str(path), str(self.as_seen(path)))]
