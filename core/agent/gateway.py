"""The one way a tool call is validated, decided, recorded and executed."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import structlog
from pydantic import ValidationError

from core.agent.clearance import Clearance, Cleared, Clearing, turned_down, unapproved
from core.agent.extras import Extras
from core.agent.fence import before_leaving, put_back_strays
from core.agent.journal import Journal
from core.agent.pictures import Pictures
from core.agent.stopping import StopSignal
from core.config.projects import Mode
from core.config.secrets import Secrets
from core.errors import ThreadsmithError
from core.models.transcript import ToolCall, ToolSpec
from core.policy.effects import Effect
from core.policy.policy import Policy
from core.sessions.events import CallFinished, CallStarted, Event, Outcome
from core.sessions.governance import Governance
from core.sessions.history import Step
from core.sessions.needs import Approval, Question
from core.tools.tool import Action, Tool, ToolContext, ToolResult
from core.workspace.workspace import Workspace
from storage.waits import WaitStatus

MOST_READS_AT_ONCE = 8
INTERRUPTED = (
    "Interrupted: the service restarted while this call was running, so its outcome is unknown. "
    "It was not run again. Check what it did before you repeat it."
)
OVERTAKEN = (
    "Not run: it needs a person, but a new message came first. Read that, then call again if it still fits."
)
SKIPPED = "Not run: an earlier call of the same step didn't go through."
CUT_OFF = " Your reply hit the output limit; do the work in smaller pieces."

logger = structlog.get_logger()


@dataclass(frozen=True)
class Gateway:
    tools: Mapping[str, Tool[Any]]
    journal: Journal
    workspace: Workspace
    governance: Governance
    secrets: Secrets
    stop: StopSignal
    pictures: Pictures
    checkpoint: Callable[[], Awaitable[None]]
    extras: Extras

    def offered(self, policy: Policy) -> list[ToolSpec]:
        return [
            tool.spec
            for tool in self.tools.values()
            if _is_offered(tool, policy) and not (policy.forbids(tool.effect) or policy.bars(tool.name))
        ]

    async def work_through(self, step: Step) -> Approval | Question | None:
        """Finishes the step's calls in order, or returns what the next one has to wait for."""
        while calls := step.open_calls:
            if cut_off := [
                call for call in calls if call.id in step.started and not self._is_repeatable(call)
            ]:
                await self.journal.record(*(_finished(c, Outcome.INTERRUPTED, INTERRUPTED) for c in cut_off))
            elif step.is_broken_off:
                await self.journal.record(*(_finished(call, Outcome.SKIPPED, SKIPPED) for call in calls))
            elif step.awaited and not self._is_read(calls[0]):
                break  # A barrier waits for the step's sub-agents too.
            elif need := await self._run_batch(step, self._next_batch(calls)):
                return need
        return None

    def _is_repeatable(self, call: ToolCall) -> bool:
        return call.name in self.tools and self.tools[call.name].repeatable

    def _is_read(self, call: ToolCall) -> bool:
        return call.name in self.tools and self.tools[call.name].effect is Effect.READ

    def _next_batch(self, calls: list[ToolCall]) -> list[ToolCall]:
        """Reads run together; anything else is a barrier."""
        return list(takewhile(self._is_read, calls))[:MOST_READS_AT_ONCE] or calls[:1]

    async def _run_batch(self, step: Step, calls: list[ToolCall]) -> Approval | Question | None:
        policy = await self.journal.read(self.governance.policy)
        clearing = Clearing(policy, self.journal.run, step, self.secrets)
        first, *rest = await asyncio.gather(*(self._clear(call, clearing) for call in calls))
        if isinstance(first, Approval | Question):
            if step.order or not self.journal.has_unread_message:
                return first
            first = turned_down(calls[0], OVERTAKEN)
        if isinstance(first, CallFinished):
            await self.journal.record(first)
            return None
        cleared = takewhile(lambda clearance: isinstance(clearance, Cleared), rest)
        await self._execute([first, *(each for each in cleared if isinstance(each, Cleared))])
        return None

    async def _clear(self, call: ToolCall, clearing: Clearing) -> Clearance:
        _, settled = clearing.step.settled.get(call.id, (None, None))
        if settled and settled.outcome is not WaitStatus.APPROVED:
            return unapproved(call, settled)
        tool = self.tools.get(call.name)
        if not (tool and (clearing.step.order or _is_offered(tool, clearing.policy))):
            names = ", ".join(spec.name for spec in self.offered(clearing.policy))
            return _finished(
                call, Outcome.ERROR, f"There is no tool called {call.name!r}. Use one of: {names}."
            )
        if clearing.policy.forbids(tool.effect):
            return turned_down(call, f"Not run: plan mode doesn't allow {call.name}.")
        try:
            arguments = tool.arguments.model_validate_json(call.arguments or "{}")
        except ValidationError as error:
            return _finished(call, Outcome.ERROR, _explain(error) + CUT_OFF * clearing.step.reply.cut_off)
        try:
            if tool.effect is Effect.OUTSIDE:
                await before_leaving(self.journal, self.workspace, tool.name)
            action = await tool.prepare(arguments, self._context(call, clearing.policy))
        except Exception as error:
            return self._failure(call, error)
        if isinstance(clearance := clearing.clear(call, tool.effect, action), CallFinished):
            return clearance
        effect = action.effect if isinstance(action, Action) and action.effect else tool.effect
        objection = await self.extras.objection(self.journal, call, effect)
        return turned_down(call, objection) if objection else clearance

    async def _execute(self, batch: Sequence[Cleared]) -> None:
        if any(cleared.intent.effect is not Effect.READ for cleared in batch):
            # Otherwise a crash during the checkout would count as a crash during the call.
            await self.workspace.ready()
        async with self.stop.drain.calling():
            await self._perform_on_record(batch)

    async def _perform_on_record(self, batch: Sequence[Cleared]) -> None:
        await self.journal.record_unless_stopped(*map(self._started, batch))
        results = await asyncio.gather(*map(self._perform, batch))
        if any(cleared.intent.effect is not Effect.READ for cleared in batch):
            await self.checkpoint()
        events = [
            each
            for cleared, result in zip(batch, results, strict=True)
            for each in await self._events(cleared.call, result)
        ]
        await self.journal.record(*events, also=[result.change for result in results if result.change])
        self.stop.resume()
        if any(cleared.intent.effect is Effect.COMMAND for cleared in batch):
            await put_back_strays(self.journal, self.workspace)
        await self.extras.tell(self.journal, batch, events)

    async def _perform(self, cleared: Cleared) -> ToolResult:
        try:
            return await cleared.action.perform()
        except Exception as error:
            return ToolResult(self._failure(cleared.call, error).text, is_error=True)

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

    def _failure(self, call: ToolCall, error: Exception) -> CallFinished:
        if isinstance(error, ThreadsmithError):
            return _finished(call, Outcome.ERROR, self.secrets.redact(str(error)))
        logger.error("A tool failed unexpectedly", tool=call.name, exc_info=error)
        return _finished(call, Outcome.ERROR, f"The {call.name} tool failed with {type(error).__name__}.")

    def _context(self, call: ToolCall, policy: Policy) -> ToolContext:
        return ToolContext(
            workspace=self.workspace,
            secrets=self.secrets,
            call_id=call.id,
            read_only=policy.mode is Mode.PLAN,
            seen=self.journal.history.seen,
            may_read=policy.may_read,
            project=policy.project,
            session=self.journal.session,
            run=self.journal.run,
            history=self.journal.history,
            database=self.journal.database,
            defer_stop=self.stop.defer,
        )


def _is_offered(tool: Tool[Any], policy: Policy) -> bool:
    return tool.offered(policy.project) and policy.narrowing.offers(tool.name)


def _finished(call: ToolCall, outcome: Outcome, text: str) -> CallFinished:
    return CallFinished(call_id=call.id, outcome=outcome, text=text)


def _explain(error: ValidationError) -> str:
    problems = (
        f"{'.'.join(map(str, each['loc'])) or 'arguments'}: {each['msg']}" for each in error.errors()[:5]
    )
    return f"Not run: the arguments are wrong. {'; '.join(problems)}."
