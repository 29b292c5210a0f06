"""Works out from a repository's files how it is installed, built and tested."""

import asyncio
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fnmatch import translate
from pathlib import PurePosixPath
from shlex import quote

import structlog

from core.config.checks import MOST_CHECKS, Check
from core.environment.machine import Machine
from core.environment.managers.manager import Ecosystem, Install
from core.environment.managers.registry import ECOSYSTEMS
from core.environment.source import SourceTree
from core.errors import ThreadsmithError

TOP = "."
MOST_FOLDERS = 8
DEEPEST_FOLDER = 2
_PLAIN_FOLDER = re.compile(r"[a-zA-Z0-9][a-zA-Z0-9_./-]{0,50}")
# Their manifests are not the project's own.
_TEST_WORDS = (
    r"(?:examples?|samples?|playgrounds?|tests?|testing|fixtures?|e2e|bench(?:es|marks?)?|perf|fuzz)"
)
_ASIDES = re.compile(
    rf"(?:^|/)(?:(?:[^/]*[_-])?{_TEST_WORDS}(?:[_-][^/]*)?|docs?|documentation|website|site|demos?|templates?"
    r"|testdata|scripts?|tools?|requirements|ci|vendor(?:ed)?|third[_-]party|node_modules)(?:/|$)",
    re.IGNORECASE,
)

logger = structlog.get_logger()


@dataclass(frozen=True)
class ProjectPart:
    folder: str
    install: Install

    def __str__(self) -> str:
        where = "" if self.folder == TOP else f" in {self.folder}"
        source = f", from {self.install.lock_file}" if self.install.lock_file else ""
        return f"{self.install.manager}{where}{source}"

    def located(self, line: str) -> str:
        return line if self.folder == TOP else f"In {self.folder}: {line}"


@dataclass(frozen=True)
class Inference:
    parts: tuple[ProjectPart, ...] = ()
    checks: tuple[Check, ...] = ()

    @property
    def setup(self) -> str:
        return _script((part.folder, part.install.setup) for part in self._workable)

    @property
    def build(self) -> str:
        return _script((part.folder, part.install.build) for part in self._workable)

    @property
    def prefetch(self) -> str:
        return "\n".join(dict.fromkeys(part.install.prefetch for part in self.parts if part.install.prefetch))

    def relock(self, changed: Iterable[str]) -> str:
        """For the parts that hold one of these files."""
        folders = {str(folder) for path in changed for folder in PurePosixPath(path).parents}
        return _script(
            (part.folder, part.install.relock) for part in self._workable if part.folder in folders
        )

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(
            f"/{PurePosixPath(part.folder, pattern.lstrip('/'))}"
            for part in self.parts
            for pattern in part.install.inputs
        )

    @property
    def env(self) -> Mapping[str, str]:
        return {name: value for part in self._workable for name, value in part.install.env.items()}

    @property
    def path(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(folder for part in self.parts for folder in part.install.path))

    @property
    def notes(self) -> list[str]:
        return [part.located(note) for part in self.parts for note in part.install.notes]

    @property
    def likely_causes(self) -> list[str]:
        """Of tests that fail whatever the change."""
        return [*self.notes, *(part.located(hint) for part in self.parts for hint in part.install.hints)]

    @property
    def problems(self) -> list[str]:
        return [part.located(part.install.problem) for part in self.parts if part.install.problem]

    def obstacle(self, check: Check) -> str:
        """The problem of the part that the check belongs to."""
        own = (
            part
            for part in self.parts
            if (check.name, check.run) in ((_moved(c, part.folder).name, c.run) for c in part.install.checks)
        )
        return next((part.located(part.install.problem) for part in own if part.install.problem), "")

    @property
    def _workable(self) -> list[ProjectPart]:
        return [part for part in self.parts if not part.install.problem]


async def infer(top: SourceTree, machine: Machine) -> Inference:
    parts = [part for ecosystem in ECOSYSTEMS for part in await _parts(ecosystem, top, machine)]
    checks = [_moved(check, part.folder) for part in parts for check in part.install.checks]
    if tests := checks or await _make(top):
        # Linters alone verify nothing, and they come last so that they never take a test's place.
        workable = (part for part in parts if not part.install.problem)
        checks = [*tests, *(_moved(each, part.folder) for part in workable for each in part.install.linters)]
    return Inference(tuple(parts), tuple(checks[:MOST_CHECKS]))


async def _parts(ecosystem: Ecosystem, top: SourceTree, machine: Machine) -> list[ProjectPart]:
    """A folder inside another part belongs to that one, unless it has a lock file of its own."""
    at_top = await _detect(ecosystem, top, machine)
    # With nothing to install, the top may only be where the folders' tests were seen from.
    parts = [ProjectPart(TOP, at_top)] if at_top and at_top.inputs else []
    for folder in await asyncio.to_thread(_folders, ecosystem, top):
        is_inside = any(PurePosixPath(folder).is_relative_to(part.folder) for part in parts)
        install = await _detect(ecosystem, top.below(folder), machine) if len(parts) < MOST_FOLDERS else None
        if install and (install.lock_file or not is_inside):
            parts.append(ProjectPart(folder, install))
    return parts or ([ProjectPart(TOP, at_top)] if at_top else [])


async def _detect(ecosystem: Ecosystem, folder: SourceTree, machine: Machine) -> Install | None:
    """No file of a repository may keep its threads from reading and editing."""
    try:
        return await ecosystem.detect(folder, machine)
    except ThreadsmithError:
        raise
    except Exception as error:
        logger.warning("A project's files couldn't be understood", cause=repr(error)[:300])
        manifests = ", ".join(ecosystem.manifests[:3])
        problem = (
            f"How to install it can't be told from {manifests} and the like. Type !setup, or give `setup`."
        )
        return Install("unknown", inputs=tuple(f"/{name}" for name in ecosystem.manifests), problem=problem)


def _folders(ecosystem: Ecosystem, top: SourceTree) -> list[str]:
    is_manifest = re.compile("|".join(map(translate, ecosystem.manifests)) or "$^").match
    split = (path.rpartition("/") for path in top.paths if 0 < path.count("/") <= DEEPEST_FOLDER)
    folders = {folder for folder, _, name in split if is_manifest(name)}
    own = (folder for folder in folders if _PLAIN_FOLDER.fullmatch(folder) and not _ASIDES.search(folder))
    return sorted(own, key=lambda folder: (folder.count("/"), folder))[: 8 * MOST_FOLDERS]


def _moved(check: Check, folder: str) -> Check:
    if folder == TOP:
        return check
    name = f"{folder.replace('/', '.').lower()}-{check.name}"
    cwd = str(PurePosixPath(folder, check.cwd))
    return check.model_copy(update={"name": name, "cwd": cwd, "paths": (f"/{folder}/",)})


def _script(commands: Iterable[tuple[str, str]]) -> str:
    steps = [(folder, command) for folder, command in commands if command]
    if len(steps) == 1 and steps[0][0] == TOP:
        return steps[0][1]
    return " &&\n".join(f"(cd {quote(folder)} && {command})" for folder, command in steps)


async def _make(folder: SourceTree) -> list[Check]:
    makefile = await folder.text("GNUmakefile", "makefile", "Makefile")
    targets = [name for name in ("test", "check") if re.search(rf"^{name} *:(?!=)", makefile, re.MULTILINE)]
    return [Check(name="make", run=f"make {target}") for target in targets[:1]]
