"""The `search` tool: lines that match a regular expression."""

import asyncio
import re
from functools import cache

from pydantic import Field

from core.decoding import readable
from core.policy.effects import Effect
from core.tools.finding import Pattern, beside, records, refuse_nul, report
from core.tools.showing import clip, may_show, title
from core.tools.tool import Action, Arguments, Tool, ToolContext, ToolResult
from core.workspace.files import Place

MOST_MATCHES = 200
LONGEST_LINE = 300
_MATCH = re.compile(rb"([^\0]+)\0(\d+)\0([^\n]*)\n")


class SearchArguments(Arguments):
    pattern: Pattern
    path: str | None = Field(default=None, description="A file or folder; default: the checkout.")


async def _prepare(arguments: SearchArguments, context: ToolContext) -> Action:
    refuse_nul(arguments.pattern)
    start = await context.workspace.resolve(arguments.path or ".")

    async def perform() -> ToolResult:
        await context.workspace.is_folder(start)  # A missing path is an error, not a search without matches.
        process = await context.workspace.search(start, arguments.pattern)
        lines = await asyncio.to_thread(_matches, context, start, records(context, process))
        return report(lines, MOST_MATCHES, process.stop, "No matches.")

    return Action(title(context, f"Search for {arguments.pattern}"), perform, path=start.checkout_path)


def _matches(context: ToolContext, start: Place, output: bytes) -> list[str]:
    @cache
    def name_to_show(path: bytes) -> str | None:
        place = beside(start, path)
        return context.secrets.redact(place.name) if may_show(context, place) else None

    lines, position = [], 0
    while match := _MATCH.match(output, position):
        position = match.end()
        if name := name_to_show(match[1]):
            text = context.secrets.redact(readable(match[3])).removesuffix("\r")
            lines.append(f"{name}:{int(match[2])}:{clip(text, LONGEST_LINE)}")
    return lines


SEARCH = Tool(
    name="search",
    description="Find lines by a Perl-style regular expression; (?i) ignores case. Gives path:line:text.",
    arguments=SearchArguments,
    effect=Effect.READ,
    prepare=_prepare,
)
