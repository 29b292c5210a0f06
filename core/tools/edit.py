"""The `edit` tool: replaces a piece of a file and leaves every other byte alone."""

import asyncio
from collections.abc import Sequence

from pydantic import Field

from core.decoding import readable
from core.policy.effects import Effect
from core.tools.changing import LARGEST_FILE, change, writable_place
from core.tools.matching import Replacement, closest_lines, find, splice
from core.tools.showing import clip, may_show
from core.tools.tool import Action, Arguments, Tool, ToolContext, ToolError
from core.workspace.files import Place

MOST_NAMED_LINES = 10
LONGEST_LINE = 300


class EditArguments(Arguments):
    path: str
    old: str
    new: str
    all: bool = Field(default=False, description="Replace every match.")


async def _prepare(arguments: EditArguments, context: ToolContext) -> Action:
    if not arguments.old:
        raise ToolError("`old` is empty. Give the text to replace, or use write for a new file.")
    if arguments.old == arguments.new:
        raise ToolError("`old` and `new` are the same, so there is nothing to change.")
    place = await writable_place(context, arguments.path)
    before = await context.workspace.read(place, LARGEST_FILE)
    after, done = await asyncio.to_thread(_edited, arguments, context, place, before)
    return await change(context, "Edit", place, before, after, done)


def _edited(arguments: EditArguments, context: ToolContext, place: Place, before: bytes) -> tuple[bytes, str]:
    found = find(before, arguments.old.encode(), arguments.new.encode(), overlapping=not arguments.all)
    if not found:
        # This error comes before the policy's decision, so it must not quote a file that a rule protects.
        hint = _closest(context, before, arguments.old) if may_show(context, place) else ""
        raise ToolError(f"`old` is not in {place.name}. {hint or 'Read the file and copy the text exactly.'}")
    lines = _line_numbers(before, found)
    if len(found) > 1 and not arguments.all:
        raise ToolError(
            f"`old` matches {place.name} at {lines}. Include a neighbouring line, or set all=true."
        )
    if sum(len(each.text) for each in found) > LARGEST_FILE:
        raise ToolError(f"The file would be larger than {LARGEST_FILE:,} bytes. Change it with a command.")
    if (after := splice(before, found)) == before:
        raise ToolError(f"{place.name} already reads as `new` at {lines}, so there is nothing to change.")
    return after, f"Edited {place.name} at {lines}."


def _line_numbers(content: bytes, found: Sequence[Replacement]) -> str:
    numbers = [str(content.count(b"\n", 0, each.start) + 1) for each in found[:MOST_NAMED_LINES]]
    if len(found) > MOST_NAMED_LINES:
        numbers.append(f"{len(found) - MOST_NAMED_LINES:,} more")
    return f"lines {', '.join(numbers[:-1])} and {numbers[-1]}" if len(found) > 1 else f"line {numbers[0]}"


def _closest(context: ToolContext, content: bytes, old: str) -> str:
    lines = closest_lines(readable(context.secrets.redact_bytes(content)), old)
    shown = "".join(f"\n{number}\t{clip(line, LONGEST_LINE)}" for number, line in lines)
    return shown and f"The closest lines are these; copy from them exactly:{shown}"


EDIT = Tool(
    name="edit",
    description="Replace `old` with `new` in a file. `old` must match once. Leave out read's line numbers.",
    arguments=EditArguments,
    effect=Effect.EDIT,
    prepare=_prepare,
)
