"""The `process` tool: waits for a background command, or stops it."""

from typing import Annotated, Literal

from pydantic import Field

from core.policy.effects import Effect
from core.sandbox.watching import Watch, showing
from core.sessions.events import ProcessStarted
from core.tools.bash import report_on_process, watched
from core.tools.tool import Action, Arguments, Tool, ToolContext, ToolError, ToolResult

USUAL_SECONDS = 30
LONGEST_SECONDS = 600


class ProcessArguments(Arguments):
    id: int
    action: Literal["wait", "stop"]
    timeout: Annotated[float, Field(ge=0)] | None = Field(default=None, description="Seconds; default 30.")


async def _prepare(arguments: ProcessArguments, context: ToolContext) -> Action:
    number, processes = arguments.id, context.workspace.background.processes
    if not (process := processes.get(number)):
        is_known = any(each.number == number for each in context.history.all(ProcessStarted))
        what = f"Process {number} has already ended." if is_known else f"There is no process {number}."
        others = f"There are: {', '.join(map(str, processes))}." if processes else "`bash` starts one."
        raise ToolError(f"{what} {others}")
    seconds = min(USUAL_SECONDS if arguments.timeout is None else arguments.timeout, LONGEST_SECONDS)
    watch = Watch(f"Process {number}", context.call_id)

    async def perform() -> ToolResult:
        if arguments.action == "stop":
            await process.stop()
        with showing(watch, process.output):
            barred = await process.wait(seconds)
        return await report_on_process(context, number, barred)

    verb = "Stop" if arguments.action == "stop" else "Wait for"
    # Starting it was the command. This only looks at it, or ends it.
    return watched(context, watch, Action(f"{verb} process {number}", perform, effect=Effect.READ))


PROCESS = Tool(
    name="process",
    description="Wait for a background command to end, or stop it. Returns its new output.",
    arguments=ProcessArguments,
    # Not a read, which would run beside the calls that are meant to follow it.
    effect=Effect.COMMAND,
    prepare=_prepare,
    repeatable=True,
)
