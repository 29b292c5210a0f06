"""What a package manager's module says about a folder of a repository."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from core.config.checks import Check
from core.environment.machine import Machine
from core.environment.source import SourceTree

BUILD_WHEELS = "build-wheels"
"""In $CACHE_DIR. With no network, pip looks there."""


@dataclass(frozen=True)
class Install:
    """Its commands run in bash, in the folder itself. Its paths start there too."""

    manager: str
    """Such as "pnpm"."""
    lock_file: str | None = None
    setup: str = ""
    """Installs into the checkout or $HOME, obeys the lock file, and leaves tracked files alone."""
    relock: str = ""
    """Brings the lock file in line with an edited manifest, changing as little as it can."""
    build: str = ""
    """Makes what the tests load, from the files in hand and with no network."""
    prefetch: str = ""
    """Puts into $CACHE_DIR what running `setup` again with no network would still download."""
    checks: tuple[Check, ...] = ()
    """Those that run tests."""
    linters: tuple[Check, ...] = ()
    """Read-only. Only those that the repository uses, and that `setup` or the toolchain brings anyway."""
    inputs: tuple[str, ...] = ()
    """.gitignore patterns, each starting with / or **/, of the files on which `setup` depends."""
    env: Mapping[str, str] = field(default_factory=dict)
    """For every command, setup included."""
    path: tuple[str, ...] = ()
    """Folders for the front of PATH: a toolchain's, or one that starts with ~/."""
    notes: tuple[str, ...] = ()
    """What people should know, a line each, such as a pinned version that the machine lacks."""
    hints: tuple[str, ...] = ()
    """Like `notes`, but mostly harmless, so they are told only if tests fail on the base commit too."""
    problem: str = ""
    """Why it can't be installed, and the next move, in one line."""


@dataclass(frozen=True)
class Declared:
    """What a manifest or a lock file says about installing. Version numbers and descriptions are left out."""

    dependencies: Mapping[str, str]
    """Each package, or other thing that decides what is downloaded, with what is asked of it."""
    layout: Any = None
    """What else changes an install, such as entry points. Any JSON value."""


@dataclass(frozen=True)
class Ecosystem:
    manifests: tuple[str, ...]
    """Patterns for a file's name. A folder with one is looked at, and so is the repository's top."""
    detect: Callable[[SourceTree, Machine], Awaitable[Install | None]]
    readers: Mapping[str, Callable[[str], Declared]] = field(default_factory=dict)
    """By .gitignore pattern. One may raise for a broken file, which then counts by its bytes."""
    failures: Mapping[str, str] = field(default_factory=dict)
    """Regular expressions for a failed install's output, each with the cause and the next move in one line.
    The line may use the expression's groups, as in \\1."""
