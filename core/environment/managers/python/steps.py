"""What each manager's module is given and returns, and the commands that they share."""

from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from shlex import join

from core.environment.managers.python.automation import Automation
from core.environment.managers.python.interpreter import Interpreter
from core.environment.managers.python.project import PythonProject

PIP = ".venv/bin/pip"
EXPORTED = ".venv/locked.txt"
"""A lock file's versions, for an installer that takes them from the machine's index."""


@dataclass(frozen=True)
class PythonSteps:
    install: Sequence[str]
    """They fill .venv, which exists and has pip."""
    packages: Collection[str]
    """Those that are known to be installed then."""
    relock: str = ""
    inputs: Sequence[str] = ()
    """Paths, beside the manifests and the lock file."""
    env: Mapping[str, str] = field(default_factory=dict)
    members: Mapping[str, PythonProject] = field(default_factory=dict)
    """A workspace's other projects, by folder."""


@dataclass(frozen=True)
class PythonManager:
    name: str
    steps: Callable[[PythonProject, Automation, Interpreter], Awaitable[PythonSteps]]
    program: str = ""
    lock_file: str = ""
    can_install: Callable[[PythonProject], bool] = lambda project: True
    """Whether the manifest is of its kind. If not, its lock file is a leftover."""
    is_named: Callable[[PythonProject], bool] = lambda project: False
    """Whether the manifest has settings that only this manager obeys."""
    packages: tuple[str, ...] = ()
    """What pip installs to get it, if that is more than the program's name."""
    probe: str = "--version"
    """Arguments with which the machine's own succeeds if it will do."""


def provide(manager: PythonManager, python: str) -> list[str]:
    """Installs a manager if it doesn't run. That it is on PATH says little, as a shim may lead nowhere."""
    program, home = manager.program, f"~/.local/share/{manager.program}-venv"
    packages = join(manager.packages) or program
    step = (
        f"if ! ({program} {manager.probe}) &>/dev/null; then\n"
        f"  {python} -m venv {home} && {home}/bin/pip install -q {packages} &&\n"
        f"  mkdir -p ~/.local/bin && ln -sf {home}/bin/{program} ~/.local/bin\n"
        "fi"
    )
    return [step] if program else []


def pip_install(arguments: Sequence[str]) -> list[str]:
    return [f"{PIP} install {join(arguments)}"] if arguments else []


def options(option: str, values: Iterable[str]) -> str:
    """With a space in front of each."""
    return "".join(f" {join([option, value])}" for value in values)


def script(steps: Iterable[str]) -> str:
    return " &&\n".join(steps)
