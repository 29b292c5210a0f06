"""A plugin's tools, for the gateway."""

import json
from collections.abc import Mapping
from functools import partial
from typing import Any

from pydantic import BaseModel, ValidationError

from core.extensions import api
from core.extensions.external_tool import AnyArguments, ExternalTool, action, bounded
from core.extensions.plugins import calling
from core.extensions.plugins.loading import LoadedPlugin
from core.policy.effects import Effect
from core.sessions import requesters
from core.tools.tool import Action, ToolContext, ToolError, ToolResult
from storage.work.runs import Run
from storage.work.sessions import Session

MOST_PROBLEMS = 5


def plugin_tools(loaded: LoadedPlugin) -> list[ExternalTool]:
    return [
        ExternalTool(
            name=tool.name,
            description=tool.description,
            arguments=AnyArguments,
            effect=Effect(tool.effect),
            prepare=partial(_prepare, loaded, tool),
            fitted=loaded.schemas[tool.name],
        )
        for tool in loaded.plugin.tools
    ]


def context_of(session: Session, run: Run) -> api.Context:
    return api.Context(actor=requesters.starter(run).id, project=session.project, session_id=session.id)


async def _prepare(loaded: LoadedPlugin, tool: api.Tool, given: AnyArguments, context: ToolContext) -> Action:
    arguments = given.by_real_names(loaded.schemas[tool.name])
    work = partial(tool.run, _validated(tool, arguments), context_of(context.session, context.run))

    async def perform() -> ToolResult:
        try:
            text = await calling.call(loaded.name, loaded.settings.timeout, work, str)
        except api.Refusal as refusal:
            return ToolResult(await bounded(context, str(refusal)), is_error=True)
        except calling.Failed as failure:
            raise ToolError(f"{failure} The call may have done all, part or none of its work.") from None
        return ToolResult(await bounded(context, text))

    return action(context, tool.name, arguments, perform)


def _validated(tool: api.Tool, arguments: Mapping[str, Any]) -> BaseModel | None:
    try:
        return tool.arguments.model_validate_json(json.dumps(arguments)) if tool.arguments else None
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:MOST_PROBLEMS])
        raise ToolError(f"Not run: the arguments are wrong. {'; '.join(problems)}.") from None
