"""Finds out whether commands can be confined here, by confining one."""

import asyncio
import os
import shutil
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from core.config.settings import SandboxChoice
from core.errors import ConfigError
from core.workspace.bubblewrap import START_SECONDS, Bubblewrap
from core.workspace.diagnosis import NO_BUBBLEWRAP, NO_NSENTER, NOT_LINUX, diagnose
from core.workspace.errors import WorkspaceError
from core.workspace.mounts import Hidden, host_mounts
from core.workspace.processes import Bounds, Program, run


@dataclass(frozen=True)
class Sandbox:
    bubblewrap: Bubblewrap | None = None
    problem: str | None = None
    """Why a sandbox that was wanted doesn't work, and the fix."""

    @property
    def confined(self) -> bool:
        return self.bubblewrap is not None


async def probe_sandbox(choice: SandboxChoice) -> Sandbox:
    if choice is SandboxChoice.NONE:
        return Sandbox()
    sandbox = await _probe()
    if choice is SandboxChoice.BUBBLEWRAP and not sandbox.confined:
        raise ConfigError(f'server.sandbox is "bubblewrap", but it doesn\'t work. {sandbox.problem}')
    return sandbox


async def _probe() -> Sandbox:
    if not sys.platform.startswith("linux"):
        return Sandbox(problem=NOT_LINUX)
    if not (bwrap := shutil.which("bwrap")):
        return Sandbox(problem=NO_BUBBLEWRAP)
    if not (nsenter := shutil.which("nsenter")):
        return Sandbox(problem=NO_NSENTER)
    try:
        return Sandbox(await _working(bwrap, nsenter))
    except WorkspaceError as error:
        return Sandbox(problem=diagnose(str(error), os.environ))


async def _working(bwrap: str, nsenter: str) -> Bubblewrap:
    usage = (await run(Program([bwrap, "--help"], {}, merge_errors=True), Bounds(START_SECONDS))).stdout
    bubblewrap = Bubblewrap(bwrap, nsenter, b"--disable-userns" in usage, b"--size" in usage)
    try:
        return await _tried(bubblewrap)
    except WorkspaceError:
        if not bubblewrap.can_disable_userns:
            raise
    # That option writes to /proc/sys, which some containers keep read-only.
    return await _tried(replace(bubblewrap, can_disable_userns=False))


async def _tried(bubblewrap: Bubblewrap) -> Bubblewrap:
    mounts = await asyncio.to_thread(host_mounts, (), (), Hidden())
    network = await bubblewrap.new_network()
    try:
        argv = bubblewrap.confine(["/bin/sh", "-c", ":"], {}, Path("/"), mounts, network)
        process = await run(Program(argv, {}), Bounds(START_SECONDS))
    finally:
        network.close()
    if not process.ok:
        raise WorkspaceError(f"The sandbox didn't start: {process.complaint}.")
    return bubblewrap
