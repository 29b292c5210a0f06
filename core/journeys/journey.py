"""One journey: the app in the workspace's sandbox and the runner in another, on one network."""

import asyncio
import math
import shlex
import socket
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from core.config.journeys import App, BrowserSettings, JourneyStep
from core.config.secrets import Secrets
from core.journeys import launch
from core.journeys.launch import RunnerOutput, run_runner
from core.sandbox.commands import result_of
from core.sandbox.launcher import Job
from core.sandbox.processes import Bounds, Process, to_the_end
from core.text import end_of
from core.workspace.workspace import Workspace

SANDBOX_PORT = 8642
KEPT_LOG = 64_000


@dataclass(frozen=True)
class JourneyResult:
    steps: Sequence[JourneyStep]
    findings: RunnerOutput
    app_log: str
    secrets: Secrets

    @property
    def passed(self) -> bool:
        return len(self.findings.passed) == len(self.steps) and not self.findings.problem

    @property
    def titles(self) -> list[str]:
        return [self.secrets.redact(f"step {number}, {step}") for number, step in enumerate(self.steps, 1)]

    def text(self, log_length: int) -> str:
        """With that much of the end of the app's log."""
        log = (
            [f"The app's log ends:\n{end_of(self.app_log, log_length)}"]
            if self.app_log and log_length
            else []
        )
        return self.secrets.redact("\n".join([*self._lines(), *self.findings.complaints, *log]))

    def ending(self, length: int) -> str:
        """Why it failed, what the browser complained of, and the app's last words: a third each."""
        findings, redact, share = self.findings, self.secrets.redact, length // 3
        parts = [redact(findings.failure)[:share], redact("\n".join(findings.complaints))[:share]]
        return "\n".join(filter(None, [*parts, end_of(self.app_log, share)]))

    def _lines(self) -> Iterator[str]:
        findings, titles = self.findings, self.titles
        yield from filter(None, [findings.problem, findings.unready])
        for title, shown in zip(titles, findings.passed, strict=False):
            yield f"✓ {title}\n{shown}".rstrip()
        if findings.failure:
            yield f"✗ {titles[len(findings.passed)]}\n{findings.failure}"


@dataclass(frozen=True)
class Journey:
    workspace: Workspace
    app: App
    steps: Sequence[JourneyStep]
    browser: BrowserSettings
    secrets: Secrets
    cwd: str = "."
    read_only: bool = False

    async def run(self, seconds: float) -> JourneyResult:
        """Nothing that it started is left when it returns, or is cancelled."""
        workspace, limits = self.workspace, self.workspace.limits
        app = Process(Bounds(math.inf, math.inf, 0, KEPT_LOG, limits=limits))
        runner = Process(Bounds(min(seconds, limits.time.total_seconds())))
        problems = await workspace.provide(read_only=self.read_only)
        port = self.app.port or (SANDBOX_PORT if workspace.is_confined else _free_port())
        walking = asyncio.create_task(self._walk(port, runner))
        serving = asyncio.create_task(self._serve(port, runner, app))
        try:
            await asyncio.wait([walking, serving], return_when=asyncio.FIRST_COMPLETED)
            findings = walking.result() if walking.done() else RunnerOutput(unready=_ended(serving.result()))
        finally:
            await to_the_end(asyncio.create_task(_end(walking, serving)))
        log = "\n".join([*problems, result_of(app, self.secrets).screen])
        return JourneyResult(self.steps, findings, log.strip(), self.secrets)

    async def _walk(self, port: int, runner: Process) -> RunnerOutput:
        chromium = None
        if not all(step.request for step in self.steps):
            try:
                chromium = await asyncio.to_thread(launch.find_chromium, self.browser)
            except launch.NoBrowser as error:
                return RunnerOutput(problem=str(error))
        task = {
            "port": port,
            "ready": self.app.ready,
            "ready_seconds": self.app.timeout.total_seconds(),
            "step_seconds": self.app.step_timeout.total_seconds(),
            "chromium": chromium and str(chromium),
            "steps": [step.model_dump(mode="json", exclude_defaults=True) for step in self.steps],
        }
        needs, network = (
            [launch.files_of(chromium)] if chromium else [],
            await self.workspace.launcher.network(),
        )
        return await run_runner(self.workspace.host, task, needs, network, runner)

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
