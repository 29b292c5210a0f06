"""A run's MCP tools. They come from the pins, so a server that is down changes no prompt."""

import asyncio
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from mcp.shared.exceptions import MCPError
from mcp.types import CONNECTION_CLOSED

from core.agent.journal import Journal
from core.extensions.foreign import AnyArguments, ForeignTool, action, bounded
from core.extensions.mcp import pinning
from core.extensions.mcp.link import Link
from core.extensions.mcp.listing import Listing, usable
from core.extensions.mcp.results import result_of
from core.extensions.mcp.server import Server
from core.extensions.mcp.wire import Unreachable
from core.policy.effects import Effect
from core.sessions.events import AgentTold, Noticed
from core.tools.tool import Action, ToolContext, ToolError, ToolResult
from storage.projects import pins
from storage.projects.pins import Pin

UNKNOWN = "The call was not repeated. It may have done all, part or none of its work, so check first."


async def pinned_tools(servers: Sequence[Server], journal: Journal) -> list[ForeignTool]:
    known = await journal.database.read(pins.every)
    if unseen := [server for server in servers if not known.keys() >= set(server.tool_names)]:
        await asyncio.gather(*(server.first_sight() for server in unseen))
        known = await journal.database.read(pins.every)
    allowed = [(server, known[name]) for server in servers for name in server.tool_names if name in known]
    for _, pin in allowed:
        notice = Noticed(text=pinning.withheld(pin.tool))
        if pin.changed and not journal.session.parent_id and notice not in journal.history.all(Noticed):
            await journal.record(notice, AgentTold(text=notice.text))
    return await asyncio.to_thread(lambda: [_tool(server, pin) for server, pin in allowed if not pin.changed])


def _tool(server: Server, pin: Pin) -> ForeignTool:
    definition, fitted = usable(pin.definition)

    async def prepare(given: AnyArguments, context: ToolContext) -> Action:
        arguments = given.by_real_names(fitted)
        perform = partial(_perform, server, pin, definition.name, arguments, context)
        return action(context, pin.tool, arguments, perform, basis=pinning.fingerprint(pin.definition))

    return ForeignTool(pin.tool, definition.description, AnyArguments, Effect.OUTSIDE, prepare, fitted=fitted)


async def _perform(
    server: Server, pin: Pin, name: str, arguments: Mapping[str, Any], context: ToolContext
) -> ToolResult:
    with server.in_use():
        link, listing = await _reach(server)
        if problem := listing.problems.get(pin.tool):
            raise ToolError(f"Not run. {problem}")
        if listing.definitions[pin.tool] != pin.definition:
            notice = Noticed(text=pinning.withheld(pin.tool))
            news = [] if notice in context.history.all(Noticed) else [notice]
            return ToolResult(f"Not run. {notice.text}", is_error=True, events=news)
        return await _call(server, link, name, arguments, context)


async def _reach(server: Server) -> tuple[Link, Listing]:
    try:
        async with asyncio.timeout(server.settings.timeout.total_seconds()):
            return await server.checked()
    except TimeoutError:
        cause = "it didn't answer in time"
    except Unreachable as error:
        cause = str(error)
    raise ToolError(f"Not run: the MCP server {server.name} can't be reached: {cause}. Try again later.")


async def _call(
    server: Server, link: Link, name: str, arguments: Mapping[str, Any], context: ToolContext
) -> ToolResult:
    seconds, who = server.settings.timeout.total_seconds(), f"The MCP server {server.name}"
    try:
        async with asyncio.timeout(seconds):
            # The session's method, because the client's own may send a call twice.
            answer = await link.client.session.call_tool(name, dict(arguments))
    except TimeoutError:
        raise ToolError(f"{who} didn't answer in {seconds:g} s. {UNKNOWN}") from None
    except Exception as error:
        # With this code the SDK itself gives up on an answer, as on one that is too large.
        if isinstance(error, MCPError) and error.code != CONNECTION_CLOSED and not link.health.cause:
            return ToolResult(await bounded(context, f"{who} answered with an error: {error}"), is_error=True)
        raise ToolError(f"{who} failed: {server.dialler.explain(error, link.health)}. {UNKNOWN}") from None
    return await result_of(context, answer)
