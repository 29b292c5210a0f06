"""The `undo` order: back to before the last run that changed files."""

from core.policy.effects import Effect
from core.sessions.changes import basis_of, current_change
from core.sessions.events import Undone
from core.tools.tool import Action, Arguments, Tool, ToolContext, ToolError, ToolResult

LONGEST_PREVIEW = 1_000_000


async def _prepare(_: Arguments, context: ToolContext) -> Action:
    if not context.history.undoable:
        raise ToolError(
            "There is nothing to undo: no run here has changed files since the thread began or caught up."
        )
    target, workspace = context.history.undoable[-1], context.workspace
    current = await current_change(workspace, context.history)

    async def perform() -> ToolResult:
        await workspace.move_to(target)
        return ToolResult(
            "The files are back to how they were before the last run that changed any, and so is HEAD.",
            events=[Undone(tree=target.tree)],
            for_people="Undone: the files are as they were before that run, except for ignored ones.",
        )

    preview = await workspace.diff(current.tree, target.tree, LONGEST_PREVIEW)
    return Action(
        "Undo the last run",
        perform,
        preview=preview,
        basis=basis_of(context.history, context.call_id, current),
    )


UNDO = Tool(
    name="undo",
    description="Return the files to before the last run.",
    arguments=Arguments,
    effect=Effect.EDIT,
    prepare=_prepare,
    offered=lambda _: False,
)
