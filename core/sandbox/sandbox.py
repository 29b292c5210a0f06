"""What every kind of sandbox offers. `Launcher` runs a project's commands through one."""

import socket
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import Protocol

from core.sandbox.processes import Program

USER_ID = 1000


class MountAccess(Enum):
    READ = auto()
    """Left out if the source is missing."""
    WRITE = auto()
    LINK = auto()
    """A symbolic link that leads to the source."""
    EMPTY = auto()
    """A writable folder in memory, with no source."""
    SEAL = auto()
    """Makes an EMPTY folder read-only, once all is mounted inside it."""


@dataclass(frozen=True)
class Mount:
    access: MountAccess
    target: Path
    source: Path = Path()


class Network(Protocol):
    """A loopback that some programs share, and nothing else."""

    listeners: list[socket.socket]

    def close(self) -> None: ...


class Overlays(Protocol):
    """A view of the host's files in which some folders have read-only ones beneath them."""

    @property
    def root(self) -> Path:
        """Where the service finds that view."""

    def close(self) -> None: ...


class Sandbox(Protocol):
    @property
    def confined(self) -> bool: ...

    @property
    def problem(self) -> str | None:
        """Why a sandbox that was wanted doesn't work, and the fix."""

    async def listen(self, ports: Sequence[int]) -> Network | None:
        """A new network, in which the service listens on `ports`. None if programs use the host's."""

    async def overlay(self, layers: Mapping[Path, Path], scratch: Path, network: Network | None) -> Overlays:
        """Lays each value under its key, for programs on `network`. Raises WorkspaceError if it can't."""

    def confine(
        self,
        program: Program,
        mounts: Sequence[Mount],
        network: Network | None,
        overlays: Overlays | None = None,
        limiter: Sequence[str] = (),
    ) -> Program:
        """The same program, seeing only `mounts` and reaching only `network`.

        `limiter` is a command of the host to start it through, where `mounts` have none of the host's.
        """
