"""No sandbox: programs run on the host, and see all that the service's user sees."""

from collections.abc import Sequence
from dataclasses import dataclass

from core.sandbox.processes import Program
from core.sandbox.sandbox import Mount, Network


@dataclass(frozen=True)
class Unconfined:
    problem: str | None = None
    confined = False

    async def listen(self, ports: Sequence[int]) -> None:
        return None

    def confine(self, program: Program, mounts: Sequence[Mount], network: Network | None) -> Program:
        return program
