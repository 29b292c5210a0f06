"""The `setup` tool: runs the project's setup again, on the files as they are now."""

from core.policy.effects import Effect
from core.tools.bash import shown
from core.tools.tool import Action, Arguments, Tool, ToolContext, ToolError, ToolResult

LONGEST_PREVIEW = 1_000_000
TITLE = "Run the project's setup again"
TERMS = (
    "It runs this thread's files and can reach any public host. It gets no secrets. "
    "The setup before each check may do the same, until the lock files change again."
)


async def _prepare(_: Arguments, context: ToolContext) -> Action:
    workspace, command = context.workspace, context.project.setup
    if not command:
        raise ToolError("This project has no setup.")

    async def perform() -> ToolResult:
        result = await workspace.set_up_again()
        ending = f"Stopped: {result.why_stopped}." if result.stop else f"Exit code {result.exit_code}."
        notes = [ending, *map(str, result.barred)]
        if not result.ok and context.project.setup_secrets:
            notes.append("Setup gets its secrets only on the configured branch, so it ran without them.")
        lines = [await shown(context, result.output), *(f"[{note}]" for note in notes)]
        return ToolResult("\n".join(lines), is_error=not result.ok)

    tree = await workspace.snapshot()
    changes = await workspace.lock_changes(tree, LONGEST_PREVIEW) or "No lock file has changed."
    if not workspace.is_confined:
        # With no sandbox to step out of, it is a command like any other, and asks as one.
        preview = f"{command}\n\n{changes}"
        return Action(TITLE, perform, preview=preview, basis=tree, command=command, effect=Effect.COMMAND)
    return Action(TITLE, perform, preview=f"$ {command}\n{TERMS}\n\n{changes}", basis=tree)


SETUP = Tool(
    name="setup",
    description=(
        "Run the project's setup again, with network access, to install changed dependencies. "
        "It runs by itself before your first command, so call this only after lock files changed."
    ),
    arguments=Arguments,
    effect=Effect.OUTSIDE,
    prepare=_prepare,
    offered=lambda project: project.setup is not None,
)
