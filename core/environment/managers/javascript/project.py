"""What the modules for npm, pnpm, Yarn and Bun are told and give back, and what they share."""

import hashlib
import json
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from shlex import quote

from core.environment.managers.javascript.package import Package
from core.environment.managers.javascript.versions import NodeChoice
from core.environment.managers.manager import Declared
from core.environment.source import SourceTree


@dataclass(frozen=True)
class JsProject:
    folder: SourceTree
    top: Package
    members: Sequence[Package]
    node: NodeChoice
    lock_file: str | None

    @property
    def packages(self) -> list[Package]:
        return [self.top, *self.members]

    @property
    def force(self) -> str:
        """npm does nothing at all in a folder whose devEngines name another manager or Node."""
        return " --force" if self.top.get("devEngines") else ""

    async def lock(self) -> str:
        return await self.folder.read(self.lock_file or "")

    def pinned(self, manager: str) -> str:
        """The version in packageManager, such as "9.1.0". Else empty."""
        found = re.match(
            rf"{manager}@\^?(\d{{1,4}}\.\d{{1,4}}\.\d{{1,4}})(?!\d)", self.top.text("packageManager")
        )
        return found[1] if found else ""

    def allowed(self, manager: str) -> str:
        """The range that package.json gives for the manager. Else empty."""
        engine = self.top.dev_engine("packageManager")
        return (engine.text("version") if engine.name == manager else "") or self.top.text("engines", manager)


@dataclass(frozen=True)
class JsSteps:
    provide: str
    """Installs the manager, unless the machine has it."""
    download: str
    """Installs the packages, and runs no script."""
    compile: str
    """Runs the packages' install scripts."""
    relock: str
    prelude: str = ""
    """Sets the variables that the last three need."""
    inputs: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    problem: str = ""
    runs_scripts: bool = False
    """npm can't run this project's scripts in the manager's place."""


@dataclass(frozen=True)
class JsManager:
    name: str
    lock_files: tuple[str, ...]
    """With several, it reads the first."""
    signs: tuple[str, ...]
    """Files that point to it where there is no lock file."""
    steps: Callable[[JsProject], Awaitable[JsSteps]]
    readers: Mapping[str, Callable[[str], Declared]]
    failures: Mapping[str, str]


def provide(program: str, version: str, package: str = "") -> str:
    """`version` is exact, or the start of one, such as "10"."""
    pattern = version if version.count(".") == 2 else f"{version}.*"
    # Their install scripts put the native program in place, and npm is phasing out scripts that aren't named.
    allow = f"--allow-scripts={program} " if program in ("bun", "pnpm") else ""
    install = f"npm install --global --prefix ~/.local {allow}{package or program}@{version}"
    return f"{{ [[ $({program} --version 2>/dev/null) == {pattern} ]] || {install}; }}"


def in_folder(package: Package, command: str) -> str:
    return command if package.folder == "." else f"(cd {quote(package.folder)} && {command})"


def as_digest(name: str, content: object) -> Declared:
    return Declared({name: hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]})


def read_lines(name: str) -> Callable[[str], Declared]:
    """For a file in which all but comments and blank lines matter."""
    return lambda text: as_digest(
        name, [line.rstrip() for line in text.splitlines() if line.strip()[:1] not in ("", "#", ";")]
    )


def disagrees(lock_file: str, command: str) -> str:
    return f"{lock_file} disagrees with package.json. Run `{command}` and commit the lock file."
