"""The `todo` tool: a checklist that the team can watch."""

from typing import Annotated

from pydantic import Field

from core.policy.effects import Effect
from core.sessions.events import Todo, TodosChanged, TodoStatus
from core.tools.tool import Action, Arguments, Tool, ToolContext, ToolResult

MOST_ITEMS = 20


class Item(Arguments):
    text: Annotated[str, Field(min_length=1, max_length=200)]
    status: TodoStatus


class TodoArguments(Arguments):
    items: Annotated[list[Item], Field(max_length=MOST_ITEMS)]


async def _prepare(arguments: TodoArguments, context: ToolContext) -> Action:
    items = tuple(
        Todo(text=context.secrets.redact(item.text), status=item.status) for item in arguments.items
    )

    async def perform() -> ToolResult:
        done = sum(item.status is TodoStatus.DONE for item in items)
        return ToolResult(f"{done} of {len(items)} done.", events=[TodosChanged(items=items)])

    return Action("Update the checklist", perform)


TODO = Tool(
    name="todo",
    description="Show the team a checklist for work of several steps. Send the whole list each time.",
    arguments=TodoArguments,
    effect=Effect.READ,
    prepare=_prepare,
)
