"""The `write` tool: makes a file, or replaces one that the session has seen."""

from core.policy.effects import Effect
from core.tools.changing import change, current_content, fingerprint, writable_place
from core.tools.tool import Action, Arguments, Tool, ToolContext, ToolError


class WriteArguments(Arguments):
    path: str
    content: str


async def _prepare(arguments: WriteArguments, context: ToolContext) -> Action:
    place = await writable_place(context, arguments.path)
    if arguments.path.endswith("/"):
        raise ToolError("That path names a folder. Write a file in it, and the folder is made too.")
    before, after = await current_content(context, place), arguments.content.encode()
    if before is not None and context.seen.get(place.name) != fingerprint(before):
        reason = "has changed since you read it" if place.name in context.seen else "already exists"
        raise ToolError(f"{place.name} {reason}. Read it before you replace it, or use edit.")
    done = f"{'Created' if before is None else 'Replaced'} {place.name} ({len(after):,} bytes)."
    return await change(context, "Write", place, before, after, done)


WRITE = Tool(
    name="write",
    description="Create a file and its folders, or replace one that you have read. Prefer edit for changes.",
    arguments=WriteArguments,
    effect=Effect.EDIT,
    prepare=_prepare,
)
