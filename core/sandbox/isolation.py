"""Runs a script of the service's own on bytes that nobody trusts, where a broken parser can reach nothing."""

import asyncio
import os
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from core.sandbox.launcher import Host
from core.sandbox.mounts import host_mounts
from core.sandbox.processes import Bounds, Process, Program, run


async def run_isolated(
    host: Host, source: str, libraries: Sequence[str], arguments: Sequence[str], stdin: bytes, bounds: Bounds
) -> Process:
    """Confined, it has no network and no files but Python's own and those of `libraries`."""
    program = await asyncio.to_thread(_program, host, source, libraries, arguments, stdin)
    return await run(program, bounds)


def _program(
    host: Host, source: str, libraries: Sequence[str], arguments: Sequence[str], stdin: bytes
) -> Program:
    python = Path(sys.executable).resolve()
    folders = {Path(spec.origin).parents[1] for spec in map(find_spec, libraries) if spec and spec.origin}
    env = {name: os.environ[name] for name in ["LD_LIBRARY_PATH"] if name in os.environ}
    env["PYTHONPATH"] = os.pathsep.join(map(str, sorted(folders)))
    program = Program([str(python), "-P", "-S", "-c", source, *arguments], env, stdin=stdin)
    mounts = host_mounts([python, Path(sys.base_prefix), *folders], (), host.hidden)
    return host.sandbox.confine(program, mounts, None)
