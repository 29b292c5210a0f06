"""A subfolder's own AGENTS.md, shown the first time that a file below it is read."""

import hashlib
from contextlib import suppress

from core.decoding import excerpt, readable_name
from core.errors import FileError
from core.git.mirror import INSTRUCTION_FILES
from core.sessions.events import BranchAdopted
from core.tools.showing import may_show
from core.tools.tool import ToolContext
from core.workspace.files import Place

LARGEST_FILE = 1_000_000
LARGEST_EXCERPT = 8 * 1024
MOST_AT_ONCE = 4


async def folder_instructions(context: ToolContext, file: Place) -> tuple[str, dict[str, str]]:
    """The text to append, and the marks for `seen` that keep it from being shown again."""
    # Commits beside the base may be a stranger's, fetched from a pull request.
    has_others = (change := context.history.change) and change.since != change.base.commit
    if has_others or any(adopted.is_from_fork for adopted in context.history.all(BranchAdopted)):
        return "", {}
    texts: list[str] = []
    marks: dict[str, str] = {}
    for depth in range(1, len(file.parts) if file.area.is_checkout else 0):
        folder = "/".join(file.parts[:depth])
        # No file's name ends in a slash, so an excerpt never counts as having read the file.
        key = f"{readable_name(folder)}/"
        if key in context.seen or len(texts) == MOST_AT_ONCE or not (found := await _find(context, folder)):
            continue
        place, content = found
        marks[key] = hashlib.sha256(content).hexdigest()
        if place != file:
            text = excerpt(
                content, LARGEST_EXCERPT, context.secrets, f"\n[Cut here. Read {place.name} for the rest.]"
            )
            texts.append(f"\n\n[The repository's notes for {key}, from {place.name}:]\n{text}")
    return "".join(texts), marks


async def _find(context: ToolContext, folder: str) -> tuple[Place, bytes] | None:
    for name in INSTRUCTION_FILES:
        with suppress(FileError):
            place = await context.workspace.resolve(f"./{folder}/{name}")
            if may_show(context, place):
                return place, await context.workspace.read(place, LARGEST_FILE)
    return None
