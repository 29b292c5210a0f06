"""No sandbox: programs run on the host, and see all that the service's user sees."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from core.errors import WorkspaceError
from core.sandbox.processes import Program
from core.sandbox.sandbox import Mount, Network, Overlays


@dataclass(frozen=True)
class Unconfined:
    problem: str | None = None
    confined = False

    async def listen(self, ports: Sequence[int]) -> None:
        return None

    async def overlay(self, layers: Mapping[Path, Path], scratch: Path, network: Network | None) -> Overlays:
        raise WorkspaceError("There are no overlays without a sandbox.")

    def confine(
        self,
        program: Program,
        mounts: Sequence[Mount],
        network: Network | None,
        overlays: Overlays | None = None,
        limiter: Sequence[str] = (),
    ) -> Program:
        return program
