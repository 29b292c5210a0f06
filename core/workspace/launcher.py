"""Starts everything that one run starts, confined if there is a sandbox, and ends it all together."""

import asyncio
import shlex
import shutil
from collections.abc import Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from core.config.projects import Project
from core.workspace.bubblewrap import Bubblewrap, Network
from core.workspace.errors import WorkspaceError
from core.workspace.gate import Gate, Permit, Resolver, nobody, system_resolver
from core.workspace.git import NO_CONFIG, ensure_files
from core.workspace.layout import INSIDE, Layout, remove_tree
from core.workspace.limits import limiter
from core.workspace.mounts import COPIES, Hidden
from core.workspace.processes import Bounds, Process, Program, run
from core.workspace.proxy import PROXY_ENV, Proxy
from core.workspace.surveyor import Surveyor

# Each takes an interpreter for a moment, and more at once would only take more memory.
MOST_NETWORKS_STARTING = 4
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
# Its line comes once the watchdog knows of it. Started sooner, a command could outlive the service.
_ONCE_WATCHED = ("/bin/sh", "-c", 'read -r line && exec "$@" </dev/null', "sh")


@dataclass(frozen=True)
class Host:
    """What all runs have in common."""

    bubblewrap: Bubblewrap | None
    hidden: Hidden
    disk_is_low: Callable[[], bool]
    resolve: Resolver = system_resolver
    surveyor: Surveyor = field(default_factory=Surveyor)
    network_turns: asyncio.Semaphore = field(
        default_factory=lambda: asyncio.Semaphore(MOST_NETWORKS_STARTING)
    )


@dataclass(frozen=True)
class Job:
    command: str
    read_only: bool = False
    env: Mapping[str, str] = field(default_factory=dict)
    secrets: Mapping[str, str] = field(default_factory=dict)
    """Variables that must not show in a command line."""
    folders: Mapping[Path, Path] = field(default_factory=dict)
    """More writable folders, and where it sees each."""
    stdin: IO[bytes] | None = None
    """For a confined program that is talked to. Its errors are then kept apart from its output."""


class Launcher:
    def __init__(
        self, host: Host, project: Project, folders: Layout, run_folder: Path, permit: Permit = nobody
    ) -> None:
        self.host = host
        self.folders = folders
        self.run_folder = run_folder
        self._etc = run_folder / "etc"
        self.visible = INSIDE if host.bubblewrap else folders
        self.project = project
        self.proxy = Proxy(Gate(project, permit, host.resolve))
        self._limiter: list[str] = []
        self._mounts: list[str] = []
        self._chore_mounts: list[str] = []
        self._toolchain_env: Mapping[str, str] = {}
        self._shell = "/bin/sh"
        self._network: Network | None = None
        self._network_turn = asyncio.Lock()
        self._running: set[asyncio.Task[Process]] = set()
        self._is_closed = False

    def set_up(self) -> None:
        survey = self.host.surveyor.survey(self.project.mounts, self.host.hidden)
        toolchains = survey.toolchains
        self._toolchain_env = toolchains.env
        self._shell = shutil.which("bash", path=toolchains.env["PATH"]) or self._shell
        self._etc.mkdir(parents=True)
        self._limiter = limiter(self.project.limits, confined=bool(self.host.bubblewrap))
        for name, content in (survey.view_for_git.files | survey.view.files).items():
            (self._etc / name).write_bytes(content)
        # asdf and mise look for this file in every folder above the checkout.
        ensure_files(self.folders.root, {".tool-versions": toolchains.tool_versions})
        if self.host.bubblewrap:
            own = [
                *("--ro-bind", str(self._etc), str(COPIES)),
                *self._bind("--ro-bind", self.folders.upstream, self.folders.root / ".tool-versions"),
                *self._bind("--ro-bind", self.folders.inputs, self.folders.logs, self.folders.skills),
            ]
            self._mounts = [*survey.view.options, *own, *self._blanked(toolchains.hooks)]
            self._chore_mounts = [*survey.view_for_git.options, *own]

    def tidy_up(self) -> None:
        """Mostly nothing else is left, and that takes no process."""
        shutil.rmtree(self._etc, ignore_errors=True)
        try:
            self.run_folder.rmdir()
        except OSError:
            remove_tree(self.run_folder)

    def as_seen(self, path: Path) -> Path:
        return self.visible.root / path.relative_to(self.folders.root)

    def place_of(self, folder: Path, name: str) -> Path:
        """Where a job sees one of its `folders`."""
        return INSIDE.root / name if self.host.bubblewrap else folder

    def another(self, folders: Layout, run_folder: Path, permit: Permit) -> "Launcher":
        """With a network of its own."""
        return Launcher(self.host, self.project, folders, run_folder, permit)

    async def command(self, job: Job, bounds: Bounds) -> Process:
        return await self._own(self._command(job, bounds))

    def in_background(self, job: Job, process: Process) -> asyncio.Task[Process]:
        """It lasts until the task is cancelled or the run ends."""
        return self._own(self._command(job, process))

    async def chore(
        self, argv: Sequence[str], scratch: Path, bounds: Bounds, *, writes: bool = False
    ) -> Process:
        """Runs our git on the agent's files. It can change `scratch`, and the checkout if it `writes`."""
        env = {**self._toolchain_env, **NO_CONFIG, **self._lfs_filter(), "LANG": _ENV["LANG"]}
        cwd = self.as_seen(scratch)
        if not (bubblewrap := self.host.bubblewrap):
            return await self._own(run(Program(argv, env, cwd), bounds))
        readable = self._bind("--ro-bind-try", self.folders.checkout, self.folders.output, self.folders.store)
        writable = [scratch, self.folders.checkout] if writes else [scratch]
        mounts = ["--tmpfs", "/tmp", *self._chore_mounts, *readable, *self._bind("--bind", *writable)]
        return await self._own(run(Program(bubblewrap.confine(argv, env, cwd, mounts, None), {}), bounds))

    async def network(self) -> Network | None:
        """The one that the run's commands share, if they are confined."""
        async with self._network_turn:
            if self.host.bubblewrap and not self._network:
                async with self.host.network_turns:
                    self._network = await self.host.bubblewrap.new_network(self.proxy.ports)
                self.proxy.serve(self._network.listeners)
        return self._network

    async def close(self) -> None:
        self._is_closed = True
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)
        await self.proxy.close()
        if self._network:
            self._network.close()

    def _own(self, work: Coroutine[Any, Any, Process]) -> asyncio.Task[Process]:
        if self._is_closed:
            work.close()
            raise WorkspaceError("The run has ended.")
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        return task

    async def _command(self, job: Job, bounds: Bounds | Process) -> Process:
        argv = [*self._limiter, self._shell, "-c", job.command]
        env = {**job.env, **self._command_env()}
        if not (bubblewrap := self.host.bubblewrap):
            return await run(
                Program(
                    [*_ONCE_WATCHED, *argv],
                    {**env, **job.secrets},
                    self.folders.checkout,
                    b"\n",
                    merge_errors=True,
                ),
                bounds,
            )
        await self.network()
        mounts = [
            *("--bind", str(self.folders.tmp), "/tmp", *self._mounts),
            *self._bind("--bind", self.folders.output, self.folders.home),
            *self._bind("--ro-bind" if job.read_only else "--bind", self.folders.checkout),
            *(word for folder, seen in job.folders.items() for word in ("--bind", str(folder), str(seen))),
        ]
        env = {name: value for name, value in (PROXY_ENV | env).items() if name not in job.secrets}
        confined = bubblewrap.confine(argv, env, INSIDE.checkout, mounts, self._network)
        return await run(Program(confined, job.secrets, stdin=job.stdin, merge_errors=not job.stdin), bounds)

    def _lfs_filter(self) -> dict[str, str]:
        script = Path("/etc/lfs.sh") if self.host.bubblewrap else self._etc / "lfs.sh"
        env = {"GIT_CONFIG_COUNT": "2"}
        for index, way in enumerate(("clean", "smudge")):
            command = shlex.join(["/bin/sh", str(script), way, str(self.visible.upstream / "lfs")])
            env |= {f"GIT_CONFIG_KEY_{index}": f"filter.lfs.{way}", f"GIT_CONFIG_VALUE_{index}": command}
        return env

    def _command_env(self) -> dict[str, str]:
        places = {"HOME": self.visible.home, "OUTPUT_DIR": self.visible.output, "TMPDIR": Path("/tmp")}
        if not self.host.bubblewrap:
            places |= {
                "TMPDIR": self.folders.tmp,
                "GIT_CONFIG_SYSTEM": self._etc / "gitconfig",
                # With its own .git deleted, git would find a repository around the data folder.
                "GIT_CEILING_DIRECTORIES": self.folders.root,
            }
        paths = {name: str(path) for name, path in places.items()}
        return {**_ENV, **self._toolchain_env, **self._lfs_filter(), **paths, **self.project.env}

    def _blanked(self, paths: Sequence[Path]) -> list[str]:
        (empty := self._etc / "empty").touch()
        return [word for path in paths for word in ("--ro-bind", str(empty), str(path))]

    def _bind(self, option: str, *paths: Path) -> list[str]:
        return [word for path in paths for word in (option, str(path), str(self.as_seen(path)))]
