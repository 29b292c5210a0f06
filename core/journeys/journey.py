"""One journey: the app in the workspace's sandbox and the runner in another, on one network."""

import asyncio
import math
import shlex
import socket
from collections.abc import Sequence
from dataclasses import dataclass

from core.config.journeys import App, BrowserSettings, JourneyStep
from core.config.secrets import Secrets
from core.journeys import kit
from core.journeys.account import Account
from core.journeys.running import Findings, run_runner
from core.sandbox.commands import result_of
from core.sandbox.launcher import Job
from core.sandbox.processes import Bounds, Process, to_the_end
from core.workspace.workspace import Workspace

SANDBOX_PORT = 8642
KEPT_LOG = 64_000


@dataclass(frozen=True)
class Journey:
    workspace: Workspace
    app: App
    steps: Sequence[JourneyStep]
    browser: BrowserSettings
    secrets: Secrets
    cwd: str = "."
    read_only: bool = False

    async def run(self, seconds: float) -> Account:
        """Nothing that it started is left when it returns, or is cancelled."""
        workspace, limits = self.workspace, self.workspace.limits
        app = Process(Bounds(math.inf, math.inf, 0, KEPT_LOG, workspace.host.disk.is_low, limits))
        runner = Process(Bounds(min(seconds, limits.time.total_seconds())))
        problems = await workspace.provide(read_only=self.read_only)
        port = self.app.port or (SANDBOX_PORT if workspace.is_confined else _free_port())
        walking = asyncio.create_task(self._walk(port, runner))
        serving = asyncio.create_task(self._serve(port, runner, app))
        try:
            await asyncio.wait([walking, serving], return_when=asyncio.FIRST_COMPLETED)
            findings = walking.result() if walking.done() else Findings(unready=_ended(serving.result()))
        finally:
            await to_the_end(asyncio.create_task(_end(walking, serving)))
        log = "\n".join([*problems, result_of(app, self.secrets).screen])
        return Account(self.steps, findings, log.strip(), self.secrets)

    async def _walk(self, port: int, runner: Process) -> Findings:
        chromium = None
        if not all(step.request for step in self.steps):
            try:
                chromium = await asyncio.to_thread(kit.find_chromium, self.browser)
            except kit.NoBrowser as error:
                return Findings(problem=str(error))
        orders = {
            "port": port,
            "ready": self.app.ready,
            "ready_seconds": self.app.timeout.total_seconds(),
            "step_seconds": self.app.step_timeout.total_seconds(),
            "chromium": chromium and str(chromium),
            "steps": [step.model_dump(mode="json", exclude_defaults=True) for step in self.steps],
        }
        needs, network = [kit.files_of(chromium)] if chromium else [], await self.workspace.launcher.network()
        return await run_runner(self.workspace.host, orders, needs, network, runner)

    async def _serve(self, port: int, runner: Process, app: Process) -> Process:
        await runner.spoke.wait()
        if not runner.stdout.startswith(b"\n"):
            # The runner gave up before it asked for the app, and is about to say why.
            await asyncio.Future()
        # A sandbox ends with its first process, so a server that detaches itself needs one that stays.
        start = f'cd -- {shlex.quote(f"./{self.cwd}")} && "$0" -c {shlex.quote(self.app.run)}'
        job = Job(f"{start} && while sleep 3600; do :; done", self.read_only, {"PORT": str(port)})
        return await self.workspace.launcher.in_background(job, app)


async def _end(*tasks: asyncio.Task[object]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


def _ended(app: Process) -> str:
    return (
        f"The app was stopped: {app.complaint}." if app.stop else f"The app ended with exit code {app.code}."
    )


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])
