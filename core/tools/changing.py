"""What `write` and `edit` have in common: show a change, then make exactly that change."""

import hashlib

from core.errors import MissingFile
from core.git.diffs import unified_diff
from core.tools.showing import title
from core.tools.tool import Action, ToolContext, ToolError, ToolResult
from core.workspace.files import Place

LARGEST_FILE = 5_000_000


async def writable_place(context: ToolContext, path: str) -> Place:
    place = await context.workspace.resolve(path)
    if not place.area.is_writable or (context.read_only and place.area.is_checkout):
        raise ToolError(f"{place.name} is read-only.")
    # Hooks and config there would turn an edit into a command that nobody approved.
    if ".git" in map(str.casefold, place.parts):
        raise ToolError("Files in .git can't be changed with this tool. Use a git command.")
    await context.workspace.require_pushable(place)
    return place


async def current_content(context: ToolContext, place: Place) -> bytes | None:
    try:
        return await context.workspace.read(place, LARGEST_FILE)
    except MissingFile:
        return None


def fingerprint(content: bytes | None) -> str:
    return "absent" if content is None else hashlib.sha256(content).hexdigest()


async def change(
    context: ToolContext, verb: str, place: Place, before: bytes | None, after: bytes, done: str
) -> Action:
    if len(after) > LARGEST_FILE:
        raise ToolError(f"The file would be larger than {LARGEST_FILE:,} bytes. Make it with a command.")

    async def perform() -> ToolResult:
        if await current_content(context, place) != before:
            raise ToolError(f"{place.name} changed in the meantime, so nothing was written. Read it again.")
        await context.workspace.write(place, after)
        return ToolResult(done, seen={place.name: fingerprint(after)})

    return Action(
        title(context, f"{verb} {place.name}"),
        perform,
        preview=await unified_diff(place.name, before, after),
        basis=fingerprint(before),
        path=place.checkout_path,
    )
