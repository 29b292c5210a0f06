"""Starts the runner, and reads what it found."""

import asyncio
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from pydantic import Base64Bytes, BaseModel, ValidationError

from core.journeys import kit
from core.sandbox.launcher import Host
from core.sandbox.layout import remove_tree
from core.sandbox.processes import Process, run
from core.sandbox.sandbox import Network


class Findings(BaseModel, frozen=True):
    problem: str = ""
    """Why it shows nothing about the app, either way."""
    unready: str = ""
    passed: tuple[str, ...] = ()
    failure: str = ""
    """Of the step after those that passed."""
    complaints: tuple[str, ...] = ()
    pictures: dict[str, Base64Bytes] = {}


async def run_runner(
    host: Host, orders: Mapping[str, object], needs: Sequence[Path], network: Network | None, process: Process
) -> Findings:
    # Not in the data folder: Chromium makes a socket in it, whose path must be short.
    scratch = Path(tempfile.mkdtemp(prefix="threadsmith-"))
    try:
        await run(await asyncio.to_thread(kit.program, host, orders, needs, network, scratch), process)
    finally:
        await asyncio.shield(asyncio.to_thread(remove_tree, scratch))
    if process.stop:
        return Findings(problem=f"It was stopped: {process.complaint}.")
    try:
        return await asyncio.to_thread(Findings.model_validate_json, process.stdout)
    except ValidationError:
        last_line = process.stderr.strip().rpartition("\n")[2][:300] or process.complaint
        return Findings(problem=f"The runner failed ({last_line}). Run `threadsmith doctor`.")
