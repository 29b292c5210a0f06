"""Picks, among the machine's toolchains, the one that a repository asks for."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from core.environment.machine import Machine, Toolchain
from core.environment.source import SourceTree

Version = tuple[int, ...]


@dataclass(frozen=True)
class WantedToolchain:
    label: str
    """Such as "Ruby 3.3.1"."""
    file: str
    fits: Callable[[Version], bool]
    comes_close: Callable[[Version], bool] = lambda _: False


@dataclass(frozen=True)
class ToolchainChoice:
    version: Version = ()
    """Empty if it isn't known."""
    path: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def numbers(text: str) -> Version:
    """(3, 3, 1) for "ruby-3.3.1p55"."""
    found = re.search(r"\d{1,9}(?:\.\d{1,9}){0,3}", text)
    return tuple(map(int, found[0].split("."))) if found else ()


def dotted(version: Version) -> str:
    return ".".join(map(str, version))


def exactly(name: str, version: Version, file: str) -> WantedToolchain | None:
    """3.3 is met by 3.3.1. For 3.3.1, 3.3.6 is the next best."""
    wanted = WantedToolchain(
        f"{name} {dotted(version)}",
        file,
        fits=lambda found: found[: len(version)] == version,
        comes_close=lambda found: found[:2] == version[:2],
    )
    return wanted if version else None


def at_least(name: str, version: Version, file: str) -> WantedToolchain | None:
    wanted = WantedToolchain(f"{name} {dotted(version)} or later", file, lambda found: found >= version)
    return wanted if version else None


async def pinned(folder: SourceTree, own_file: str, *tools: str) -> tuple[str, str]:
    """What a version manager's file says, and that file's name. The folder's own comes before the top's."""
    for source in filter(None, (folder, folder.parent)):
        if found := re.search(r"^[ \t]*([^#\s]+)", await source.read(own_file), re.MULTILINE):
            return found[1], own_file
        listed = await source.read(".tool-versions")
        if found := re.search(rf"^(?:{'|'.join(tools)})[ \t]+([^#\s]+)", listed, re.MULTILINE):
            return found[1], ".tool-versions"
    return "", ""


async def choose(
    machine: Machine, program: str, wanted: WantedToolchain | None, more: Sequence[Toolchain] = ()
) -> ToolchainChoice:
    """`more` are toolchains that the machine's survey doesn't know."""
    if not (usual := await machine.usual(program)):
        return ToolchainChoice()
    # A version manager's shim reads the pin itself, and refuses to start if it lacks that very version.
    is_shim = usual.folder.name == "shims"
    if not wanted or (wanted.fits(numbers(usual.version)) and not is_shim):
        return ToolchainChoice(numbers(usual.version))
    found = [each for each in (*await machine.versions(program), *more) if each.folder.name != "shims"]
    tests = (wanted.fits, wanted.comes_close, lambda version: version == numbers(usual.version))
    best = next((each for test in tests for each in found if test(numbers(each.version))), usual)
    note = f"{wanted.file} asks for {wanted.label}, which this machine lacks, so {best.version} is used."
    return ToolchainChoice(
        numbers(best.version),
        path=() if best == usual else (str(best.folder),),
        notes=() if wanted.fits(numbers(best.version)) else (note,),
    )


async def missing(machine: Machine, *programs: str) -> str:
    """A line about the first of them that the machine lacks, if any."""
    for program in programs:
        if await machine.lacks(program):
            return (
                f"This machine has no `{program}` that runs. "
                "Install it on the service's PATH, or set `image` to one that has it."
            )
    return ""
