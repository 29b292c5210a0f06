"""The `bash` tool: one command, in a fresh shell."""

from typing import Annotated

from pydantic import Field

from core.policy.effects import Effect
from core.tools.showing import title
from core.tools.tool import Action, Arguments, Tool, ToolContext, ToolError, ToolResult
from core.workspace.commands import CommandResult
from core.workspace.errors import WorkspaceError
from core.workspace.processes import Stop

USUAL_SECONDS = 300
MOST_SECONDS = 3600
# Linux refuses an argument of more than 128 KiB.
LONGEST_COMMAND = 120_000
SHOWN_HEAD = 4000
SHOWN_TAIL = 8000


class BashArguments(Arguments):
    command: str
    timeout: Annotated[float, Field(gt=0)] | None = None
    """Seconds; default 300."""


async def _prepare(arguments: BashArguments, context: ToolContext) -> Action:
    command, seconds = arguments.command, min(arguments.timeout or USUAL_SECONDS, MOST_SECONDS)
    if not command.strip() or "\0" in command:
        raise ToolError("The command is empty or holds a NUL character.")
    if len(command.encode()) > LONGEST_COMMAND:
        raise ToolError(
            f"The command is longer than {LONGEST_COMMAND:,} bytes. Write a script, then run that."
        )

    async def perform() -> ToolResult:
        result = await context.workspace.run(command, seconds, read_only=context.read_only)
        shown = (await _shown(context, result.output)).removesuffix("\n")
        text = f"{shown or '(No output.)'}\n[{_ending(result, seconds)}]"
        return ToolResult(text, is_error=bool(result.exit_code or result.stop))

    return Action(title(context, f"Run {command}"), perform, preview=command, command=command)


async def _shown(context: ToolContext, output: str) -> str:
    hidden = len(output) - SHOWN_HEAD - SHOWN_TAIL
    if hidden <= 0:
        return output
    try:
        where = f"Read or search {await context.workspace.save_log(output)} for them."
    except WorkspaceError as error:
        where = str(error)
    return f"{output[:SHOWN_HEAD]}\n[{hidden:,} characters are left out. {where}]\n{output[-SHOWN_TAIL:]}"


def _ending(result: CommandResult, seconds: float) -> str:
    match result.stop:
        case None:
            return f"Exit code {result.exit_code}."
        case Stop.TIME:
            return f"Timed out after {seconds:g} seconds. Do less, or raise `timeout` (up to {MOST_SECONDS})."
        case Stop.OUTPUT:
            return "Stopped: it printed far too much. Filter its output."
        case Stop.DISK:
            return "Stopped: the server's disk is almost full. The operator must free some space."


BASH = Tool(
    name="bash",
    description=(
        "Run a command in a fresh bash in the checkout, with no input. "
        "Whatever it starts ends with it, so start a server and use it in one command."
    ),
    arguments=BashArguments,
    effect=Effect.COMMAND,
    prepare=_prepare,
)
