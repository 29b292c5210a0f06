"""The direct calls `undo`, back to before the last run that changed files, and `redo`, which reverses it."""

from core.git.change import Change
from core.git.merging import apply
from core.policy.effects import Effect
from core.sessions.changes import basis_of, current_change
from core.sessions.events import AgentTold, Redone, Undone
from core.sessions.undoing import standing_undos
from core.text import some_of
from core.tools.tool import Action, Arguments, Tool, ToolContext, ToolError, ToolResult

LONGEST_PREVIEW = 1_000_000
MOST_NAMED_FILES = 10


class RedoArguments(Arguments):
    undo_run: str = ""
    """By default, the latest undo that still stands."""


async def _prepare_undo(_: Arguments, context: ToolContext) -> Action:
    if not context.history.undoable:
        raise ToolError(
            "There is nothing to undo: no run here has changed files since the thread began or caught up."
        )
    target, workspace = context.history.undoable[-1], context.workspace
    current = await current_change(workspace, context.history)

    async def perform() -> ToolResult:
        spare = await workspace.worktree.spare_branch(target)
        await workspace.move_to(target)
        aside = f" The commits that {target.branch} had gained are on the branch {spare}." if spare else ""
        return ToolResult(
            "The files are back to how they were before the last run that changed any, and so is HEAD."
            + aside,
            events=[Undone(tree=target.tree, before=current, after=target)],
            for_people="Undone: the files are as they were before that run, except for ignored ones.",
        )

    return Action(
        "Undo the last run",
        perform,
        preview=await workspace.diff(current.tree, target.tree, LONGEST_PREVIEW),
        basis=basis_of(context.history, context.call_id, current),
    )


async def _prepare_redo(arguments: RedoArguments, context: ToolContext) -> Action:
    undos, workspace = standing_undos(context.history), context.workspace
    undo_run = arguments.undo_run or next(reversed(undos), "")
    if not ((undone := undos.get(undo_run)) and (before := undone.before) and (after := undone.after)):
        raise ToolError("There is nothing to redo: that takes back an undo, once.")
    current = await current_change(workspace, context.history)
    if not (await workspace.store.has_all(before) and await workspace.store.is_complete(after.tree)):
        raise ToolError("I can't redo that: the snapshot from before the undo is gone.")
    basis = basis_of(context.history, context.call_id, current)
    if current.position == after.position and not await workspace.store.changes(after.tree, current.tree):
        target, how = before, "the files and commits are as they were before the undo."
    else:
        # Going back would throw away the work since then, or a push.
        merged = await apply(workspace.store, after.tree, before.tree, current.tree)
        if merged.conflicts:
            return _leave_to_agent(context, after, before, merged.conflicts, basis)
        target = current.but(tree=merged.tree)
        how = "what was undone is back, as uncommitted edits on top of the work since then."

    async def perform() -> ToolResult:
        await (workspace.move_to(target) if target is before else workspace.restore(target.tree))
        return ToolResult(f"Redone: {how}", events=[Redone(undo_run=undo_run, change=target)])

    preview = await workspace.diff(current.tree, target.tree, LONGEST_PREVIEW)
    return Action("Redo what was undone", perform, preview=preview, basis=basis)


def _leave_to_agent(
    context: ToolContext, old: Change, new: Change, conflicts: tuple[str, ...], basis: str
) -> Action:
    async def perform() -> ToolResult:
        workspace = context.workspace
        path = await workspace.save_log(await workspace.diff(old.tree, new.tree, LONGEST_PREVIEW))
        return ToolResult(
            f"Not redone: it conflicts with the work since then, in {some_of(conflicts, MOST_NAMED_FILES)}. "
            "The agent now has its diff, so a reply can ask to have it worked in.",
            is_error=True,
            events=[AgentTold(text=f"The diff of the work that was undone is in {path}.")],
        )

    return Action("Save the diff of what was undone", perform, basis=basis, effect=Effect.READ)


UNDO = Tool(
    name="undo",
    description="Return the files to before the last run.",
    arguments=Arguments,
    effect=Effect.EDIT,
    prepare=_prepare_undo,
    offered=lambda _: False,
)
REDO = Tool(
    name="redo",
    description="Take an undo back.",
    arguments=RedoArguments,
    effect=Effect.EDIT,
    prepare=_prepare_redo,
    offered=lambda _: False,
)
