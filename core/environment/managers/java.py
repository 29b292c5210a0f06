"""What Maven and Gradle share: the choice of a JDK, and of the project's wrapper or the machine's program."""

import asyncio
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from core.environment.machine import Machine, Toolchain
from core.environment.managers.toolchain_choice import (
    ToolchainChoice,
    Version,
    WantedToolchain,
    choose,
    missing,
    numbers,
    pinned,
)
from core.environment.source import SourceTree

SYSTEM_JDKS = Path("/usr/lib/jvm")


@dataclass(frozen=True)
class Runner:
    command: str
    problem: str


def is_side_project(folder: SourceTree) -> bool:
    """Such as the android folder of a JavaScript app. Its failing install would take the app's with it."""
    has_tests = any(re.search(r"(?:^|/)(?:tests?|\w+Test)/", path) for path in folder.paths)
    return bool(folder.parent) and not has_tests


async def runner(folder: SourceTree, machine: Machine, program: str, wrapper: str, properties: str) -> Runner:
    """The wrapper, unless the machine has the very version that it would download."""
    if wrapper not in folder.paths or properties not in folder.paths:
        return Runner(program, await missing(machine, "java", program))
    url = re.search(r"^distributionUrl.*/([^/\n]*)$", await folder.read(properties), re.MULTILINE)
    usual = await machine.usual(program)
    is_same = url and usual and numbers(url[1]) == numbers(usual.version)
    # Through bash, since wrappers that were committed on Windows aren't executable.
    return Runner(program if is_same else f"bash {wrapper}", await missing(machine, "java"))


async def choose_jdk(
    folder: SourceTree, machine: Machine, file: str, release: str = ""
) -> tuple[ToolchainChoice, dict[str, str]]:
    """`release` is the oldest Java that `file` compiles with. Also returns the variables for that JDK."""
    pin, pin_file = await pinned(folder, ".java-version", "java")
    wanted = None
    # Past the vendor, as in "openjdk64-17.0.2". Only the major version decides what compiles.
    if major := _major(numbers(re.sub(r"^(?:[a-zA-Z]\w*-)+", "", pin))):
        wanted = WantedToolchain(
            f"Java {major}", pin_file, lambda v: _major(v) == major, lambda v: _major(v) > major
        )
    elif oldest := _major(numbers(release)):
        wanted = WantedToolchain(f"Java {oldest} or later", file, lambda version: _major(version) >= oldest)
    choice = await choose(machine, "java", wanted, await asyncio.to_thread(_system_jdks) if wanted else ())
    # Maven and Gradle go by JAVA_HOME before PATH.
    java = await asyncio.to_thread(Path(*choice.path, "java").resolve)
    return choice, {"JAVA_HOME": str(java.parent.parent)} if choice.path else {}


def _major(version: Version) -> int:
    """Java 8 calls itself 1.8."""
    return next(iter(version[1:] if version[:1] == (1,) else version), 0)


def _system_jdks() -> list[Toolchain]:
    """Oldest first, since a build is less likely to break on a JDK close to its own."""
    found = []
    for compiler in sorted(SYSTEM_JDKS.glob("*/bin/javac")):
        with suppress(OSError):
            release = (compiler.parent.parent / "release").read_text(errors="replace")
            if version := re.search(r'^JAVA_VERSION="([\d.]+)', release, re.MULTILINE):
                found.append(Toolchain(version[1], compiler.parent.resolve()))
    return sorted(found, key=lambda each: numbers(each.version))
