"""The `glob` tool: files whose paths match a pattern."""

import asyncio
import re

from pydantic import Field

from core.policy.effects import Effect
from core.tools.finding import Pattern, beside, records, refuse_nul, report
from core.tools.showing import may_show, title
from core.tools.tool import Action, Arguments, Tool, ToolContext, ToolError, ToolResult
from core.workspace.files import Place

MOST_FILES = 500
MOST_ALTERNATIVES = 32
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")


class GlobArguments(Arguments):
    pattern: Pattern
    path: str | None = Field(default=None, description="The folder to start in; default: the checkout.")


async def _prepare(arguments: GlobArguments, context: ToolContext) -> Action:
    refuse_nul(arguments.pattern)
    start = await context.workspace.resolve(arguments.path or ".")
    pattern = arguments.pattern.removeprefix(f"{context.workspace.checkout_path}/")
    if pattern.startswith(("/", "$OUTPUT_DIR")) or ".." in pattern.split("/"):
        raise ToolError("A pattern can't leave the folder it starts in. Put the folder in `path`.")
    patterns = [each if "/" in each else f"**/{each}" for each in _alternatives(pattern)]

    async def perform() -> ToolResult:
        if not await context.workspace.is_folder(start):
            raise ToolError(f"{start.name} is not a folder. Use read for a file.")
        process = await context.workspace.list_files(start, patterns)
        names = await asyncio.to_thread(_names, context, start, records(context, process))
        return report(names, MOST_FILES, process.stop, "No files match.")

    return Action(title(context, f"List {arguments.pattern}"), perform, path=start.checkout_path)


def _alternatives(pattern: str) -> list[str]:
    """Git's patterns have no braces."""
    done, pending = [], [pattern]
    while pending:
        each = pending.pop()
        if braces := _BRACES.search(each):
            pending += (
                each[: braces.start()] + choice + each[braces.end() :] for choice in braces[1].split(",")
            )
        else:
            done.append(each)
        if len(done) + len(pending) > MOST_ALTERNATIVES:
            raise ToolError(f"The braces make more than {MOST_ALTERNATIVES} patterns. Use fewer.")
    return done


def _names(context: ToolContext, start: Place, output: bytes) -> list[str]:
    places = (beside(start, path) for path in output.split(b"\0")[:-1])
    return [context.secrets.redact(place.name) for place in places if may_show(context, place)]


GLOB = Tool(
    name="glob",
    description="List files by pattern, such as src/**/*.{ts,tsx}. One without a slash matches at any depth.",
    arguments=GlobArguments,
    effect=Effect.READ,
    prepare=_prepare,
)
