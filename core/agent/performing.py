"""The gateway's second half: runs cleared calls, with `started` on record before and the result after."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass

import structlog

from core.agent.clearance import Cleared, finished_as
from core.agent.context.pictures import Pictures
from core.agent.explaining import newly_left_out, with_left_out
from core.agent.extras import Extras
from core.agent.fence import put_back_strays
from core.agent.journal import Journal
from core.agent.keeper import Keeper
from core.agent.stopping import StopSignal
from core.config.secrets import Secrets
from core.errors import ThreadsmithError
from core.models.transcript import ToolCall
from core.policy.effects import Effect
from core.sessions.events import CallFinished, CallStarted, Event, Outcome
from core.tools.tool import ToolResult

logger = structlog.get_logger()


@dataclass(frozen=True)
class Performer:
    journal: Journal
    keeper: Keeper
    secrets: Secrets
    stop: StopSignal
    pictures: Pictures
    extras: Extras

    async def execute(self, batch: Sequence[Cleared]) -> None:
        if any(cleared.intent.effect is Effect.COMMAND for cleared in batch):
            await self.keeper.workspace.start_network()
        if any(cleared.intent.effect is not Effect.READ for cleared in batch):
            # Otherwise a crash during the checkout would count as a crash during the call.
            await self.keeper.workspace.ready()
        async with self.stop.drain.calling():
            await self._perform_on_record(batch)

    async def _perform_on_record(self, batch: Sequence[Cleared]) -> None:
        await self.journal.record_unless_stopped(*map(self._started, batch))
        began = time.time()
        results = await asyncio.gather(*map(self._perform, batch))
        intents = [cleared.intent for cleared in batch if cleared.intent.effect is not Effect.READ]
        has_command = any(intent.effect is Effect.COMMAND for intent in intents)
        if has_command:
            await self.keeper.follow_head()
        if intents:
            await self.keeper.checkpoint()
        events = [
            each
            for cleared, result in zip(batch, results, strict=True)
            for each in await self._events(cleared.call, result)
        ]
        if left_out := await newly_left_out(self.journal.history, self.keeper.workspace, intents, began):
            events = with_left_out(events, left_out, self.secrets)
        await self.journal.record(*events, also=[result.change for result in results if result.change])
        self.stop.resume()
        if has_command:
            await put_back_strays(self.journal, self.keeper.workspace)
        await self.extras.tell(self.journal, batch, events)

    async def _perform(self, cleared: Cleared) -> ToolResult:
        try:
            return await cleared.action.perform()
        except Exception as error:
            return ToolResult(failure(cleared.call, error, self.secrets).text, is_error=True)

    async def _events(self, call: ToolCall, result: ToolResult) -> list[Event]:
        images, notes = await self.pictures.keep(call.id, result.images)
        finished = CallFinished(
            call_id=call.id,
            outcome=Outcome.ERROR if result.is_error else Outcome.OK,
            text=self.secrets.redact(result.text) + notes,
            images=images,
            seen=dict(result.seen),
            for_people=result.for_people and self.secrets.redact(result.for_people),
        )
        return [*result.events] if result.is_pending else [*result.events, finished]

    def _started(self, cleared: Cleared) -> CallStarted:
        title = self.secrets.redact(cleared.action.title)
        return CallStarted(
            call_id=cleared.call.id, intent=cleared.intent, title=title, allowed_because=cleared.because
        )


def failure(call: ToolCall, error: Exception, secrets: Secrets) -> CallFinished:
    if isinstance(error, ThreadsmithError):
        return finished_as(call, Outcome.ERROR, secrets.redact(str(error)))
    logger.error("A tool failed unexpectedly", tool=call.name, exc_info=error)
    return finished_as(call, Outcome.ERROR, f"The {call.name} tool failed with {type(error).__name__}.")
