"""A run as another agent is told of it, and waiting for one."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from pydantic import Field

from bot.api.client import ApiClient
from bot.api.payloads import Report, Run

PROGRESS_SECONDS = 10
POLL_SECONDS = 1
MOST_REMEMBERED_WAITS = 1000

Progress = Callable[[float, float, str], Awaitable[None]]


class Task(Run):
    checks: Report | None = Field(description="What the verdict rests on.")
    next_step: str


@dataclass(frozen=True)
class Tasks:
    client: ApiClient
    _reported: deque[str] = field(default_factory=lambda: deque(maxlen=MOST_REMEMBERED_WAITS))

    async def describe(self, run: Run) -> Task:
        self._reported.extend(wait.id for wait in run.waiting_for)
        return Task(**dict(run), checks=await self.client.report(run), next_step=_next_step(run))

    async def wait(self, run: Run, seconds: float, progress: Progress, *, is_steered: bool = False) -> Task:
        began = time.monotonic()
        while True:
            if is_steered and run.next_run_id:
                run = await self.client.run(run.next_run_id)
                continue
            spent = time.monotonic() - began
            if run.has_ended or self._has_news(run) or spent >= seconds:
                return await self.describe(run)
            await progress(spent, seconds, run.status)
            if run.waiting_for:
                # The service answers at once while a person is needed.
                await asyncio.sleep(POLL_SECONDS)
            run = await self.client.run(run.id, wait=min(seconds - spent, PROGRESS_SECONDS))

    def _has_news(self, run: Run) -> bool:
        """An approval that the caller knows of is one to wait out, or it would ask in a tight loop."""
        return any(wait.kind == "question" or wait.id not in self._reported for wait in run.waiting_for)


def _next_step(run: Run) -> str:
    if run.next_run_id:
        return f"A message came too late for this run. Call wait_for_task with {run.next_run_id}."
    if run.changed_tests:
        return (
            "It has ended with changed tests, which only a person can accept. Show them to your user. "
            f"If those are intended, they can accept them with `threadsmith accept-tests {run.id}`, and "
            "verify_task then gives the new verdict. If not, ask with continue_task for the code to be fixed."
        )
    if run.has_ended:
        return "It has ended. " + (
            "get_diff shows the change." if run.changed_files else "continue_task takes a follow-up."
        )
    if any(wait.kind == "question" for wait in run.waiting_for):
        return "It asks a question. Answer it with continue_task."
    if run.waiting_for:
        return (
            "A person must decide, and you can't. Tell your user what it waits for: they can decide "
            f"in Slack, or with `threadsmith approve {run.waiting_for[0].id}`. Then call wait_for_task."
        )
    return "It is still at work. Call wait_for_task."
