"""What a call set out to do. A crash can leave the checkout and the forge halfway, so it is written down."""

import hashlib

from pydantic import BaseModel

from core.git.change import Change
from core.sessions.changes import current_change
from core.tools.pulls.routes import Route
from core.tools.tool import ToolContext
from storage.work import runs


class PushAttempt(BaseModel, frozen=True):
    tree: str
    route: Route
    change: Change | None = None
    pushing: Change | None = None
    """With what was taken in, once its push has begun."""
    made: tuple[str, ...] = ()


def call_key(context: ToolContext) -> str:
    return hashlib.sha256(f"{context.session.id}/{context.call_id}".encode()).hexdigest()[:20]


async def remember(
    context: ToolContext,
    change: Change,
    route: Route,
    pushing: Change | None = None,
    made: tuple[str, ...] = (),
) -> None:
    note = PushAttempt(tree=change.tree, route=route, change=change, pushing=pushing, made=made).model_dump(
        mode="json"
    )
    await context.database.write(
        lambda tx: runs.save_call_note(tx, context.session.id, context.call_id, note)
    )


async def recall(context: ToolContext) -> tuple[Change, PushAttempt | None]:
    """The change as it is now, unless the call has begun before."""
    note = await context.database.read(
        lambda tx: runs.find_call_note(tx, context.session.id, context.call_id)
    )
    earlier = PushAttempt.model_validate(note) if note else None
    if earlier and earlier.change:
        return earlier.change, earlier
    # The base may have been deleted.
    await context.workspace.store.mirror.current()
    now = await current_change(context.workspace, context.history)
    return now.but(tree=earlier.tree) if earlier else now, earlier
