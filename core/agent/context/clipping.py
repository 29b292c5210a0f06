"""Cuts new input that would crowd out all else, and leaves the whole of it in a file."""

import re
from collections.abc import Sequence

from core.agent.context.abridging import cut, fair_share
from core.agent.context.context import full_text
from core.agent.context.window import FRAMING, image_count, passage_size, size
from core.errors import WorkspaceError
from core.sessions.events import Passage
from core.workspace.workspace import Workspace

LEAST_SHOWN = 400
NO_IMAGES = "\n[The images are not shown, for lack of room.]"
SAVED = re.compile(r"^\[[^\n]{1,40} left out\. Read or search (\S{1,300}) for them\.", re.MULTILINE)


async def clipped(passages: Sequence[Passage], allowance: int, workspace: Workspace) -> dict[str, str]:
    """New texts, by key, for those that take more than their share."""
    share = max(fair_share([passage_size(each) for each in passages], allowance), LEAST_SHOWN)
    return {each.key: await _clip(each, share, workspace) for each in passages if passage_size(each) > share}


async def _clip(passage: Passage, share: int, workspace: Workspace) -> str:
    text = full_text(passage, workspace.inputs_path)
    note = NO_IMAGES if image_count(passage) else ""
    if size(text) <= (limit := share - FRAMING - size(note)):
        return text + note
    return cut(text, limit, f"\n[Lines are left out. {await where_to_read(text, workspace)}]\n") + note


async def where_to_read(text: str, workspace: Workspace) -> str:
    """Output that was cut once has a file already, and that one holds more."""
    try:
        path = saved[1] if (saved := SAVED.search(text)) else await workspace.save_log(text)
    except WorkspaceError as error:
        return str(error)
    return f"Read or search {path} for them. Take a few lines at a time."
