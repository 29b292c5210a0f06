"""Which versions of each toolchain commands can use on this machine."""

import asyncio
import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from cachetools import TTLCache

from core.errors import WorkspaceError
from core.sandbox.processes import Bounds, Program, run
from core.sandbox.toolchains import find_toolchains

FRESH_SECONDS = 600
MOST_PROGRAMS = 100
ANSWER_SECONDS = 20
# Where version managers keep what they installed, below their own folder.
_MANAGED = ("versions/*/bin", "versions/node/*/bin", "installs/*/*/bin", "candidates/*/*/bin")
_VERSION_OPTIONS = {"go": "version", "java": "-version"}


@dataclass(frozen=True)
class Toolchain:
    version: str
    """Such as "3.12.1"."""
    folder: Path
    """Put first on PATH, it makes this the one that runs."""


class Machine:
    def __init__(self, *, is_image: bool = False) -> None:
        self.is_image = is_image
        """Commands see an image, so only running them shows what there is. `versions` is then empty."""
        self._found: TTLCache[tuple[str, Path], Toolchain | None] = TTLCache(MOST_PROGRAMS, FRESH_SECONDS)

    async def lacks(self, program: str) -> bool:
        return not (self.is_image or await self.usual(program))

    async def usual(self, program: str) -> Toolchain | None:
        """The one that commands get from PATH."""
        found = None if self.is_image else await asyncio.to_thread(shutil.which, program)
        return await self._ask(program, Path(found).parent) if found else None

    async def versions(self, program: str) -> list[Toolchain]:
        """The usual one, then the others from the newest down. Slow, so ask `usual` first."""
        folders = [] if self.is_image else await asyncio.to_thread(_folders_with, program)
        others = [found for folder in folders if (found := await self._ask(program, folder))]
        others.sort(key=lambda each: [int(part) for part in each.version.split(".")], reverse=True)
        return list(dict.fromkeys(filter(None, [await self.usual(program), *others])))

    async def _ask(self, program: str, folder: Path) -> Toolchain | None:
        if (program, folder) not in self._found:
            version = await _version_of(folder / program)
            self._found[program, folder] = Toolchain(version, folder) if version else None
        return self._found[program, folder]


def _folders_with(program: str) -> list[Path]:
    toolchains = find_toolchains(os.environ, Path.home())
    folders = [Path(each) for each in toolchains.env["PATH"].split(os.pathsep)]
    folders += [each for root in sorted(toolchains.paths) for name in _MANAGED for each in root.glob(name)]
    programs = {(each / program).resolve(): each for each in folders if os.access(each / program, os.X_OK)}
    return list(programs.values())


async def _version_of(program: Path) -> str | None:
    argv = [str(program), _VERSION_OPTIONS.get(program.name, "--version")]
    try:
        process = await run(Program(argv, os.environ, merge_errors=True), Bounds(ANSWER_SECONDS))
    except WorkspaceError:
        return None
    found = re.search(rb"\d+(?:\.\d+)+|(?<=\")\d+(?=\")", process.stdout)
    return found[0].decode() if found and process.ok else None
