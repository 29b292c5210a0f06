"""What a call set out to do. A crash can leave the checkout and the forge halfway, so it is written down."""

import hashlib

from pydantic import BaseModel

from core.tools.pulls.routes import Route
from core.tools.tool import ToolContext
from storage import call_notes


class Attempt(BaseModel, frozen=True):
    tree: str
    route: Route


def call_key(context: ToolContext) -> str:
    return hashlib.sha256(f"{context.session.id}/{context.call_id}".encode()).hexdigest()[:20]


async def remember(context: ToolContext, attempt: Attempt) -> None:
    note = attempt.model_dump(mode="json")
    await context.database.write(lambda tx: call_notes.keep(tx, context.session.id, context.call_id, note))


async def recall(context: ToolContext) -> Attempt | None:
    note = await context.database.read(lambda tx: call_notes.find(tx, context.session.id, context.call_id))
    return Attempt.model_validate(note) if note else None
