"""What a server offers, against the operator's allowlist."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from mcp import types
from pydantic import ValidationError

from core.config.extensions import McpSettings, tool_name
from core.config.secrets import Secrets
from core.config.section import closest
from core.extensions.mcp.connection import McpConnection
from core.extensions.mcp.pinning import McpToolDefinition
from core.extensions.schemas import Fitted, UnusableSchema, fit
from core.text import some_of

LARGEST_DEFINITION = 200_000
MOST_NAMED = 60
LONGEST_NAME = 128


@dataclass(frozen=True)
class ToolListing:
    others: str
    """The names of the tools that aren't allowed, for people."""
    definitions: dict[str, str] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)
    """Both are of allowed tools, by the model's name for each."""


async def read_listing(
    connection: McpConnection, server: str, settings: McpSettings, secrets: Secrets
) -> ToolListing:
    return await asyncio.to_thread(_compare, await connection.tools(), server, settings.tools, secrets)


@lru_cache(maxsize=512)
def usable(text: str) -> tuple[McpToolDefinition, Fitted]:
    if len(text) > LARGEST_DEFINITION:
        raise UnusableSchema(f"its definition is larger than the limit of {LARGEST_DEFINITION:,} bytes")
    try:
        definition = McpToolDefinition.model_validate_json(text)
    except ValidationError:
        raise UnusableSchema("its definition can't be read as JSON") from None
    return definition, fit(definition.input_schema)


def _compare(
    offered: Sequence[types.Tool], server: str, allowed: Sequence[str], secrets: Secrets
) -> ToolListing:
    exact, loose = {tool.name: tool for tool in offered}, {tool.name.lower(): tool for tool in offered}
    wanted = {name.lower() for name in allowed}
    listing = ToolListing(_names(name for name in exact if name.lower() not in wanted))
    for name in allowed:
        ours = tool_name(server, name)
        if not (tool := exact.get(name) or loose.get(name.lower())):
            guess = f" Did you mean {_names([closest(name, exact)])}?" if exact else ""
            listing.problems[ours] = f"The server has no tool called {name}.{guess}"
            continue
        found = McpToolDefinition(
            name=tool.name, description=tool.description or "", input_schema=tool.input_schema
        )
        try:
            usable(text := secrets.redact(found.text))
            listing.definitions[ours] = text
        except UnusableSchema as unfit:
            listing.problems[ours] = f"{name} can't be offered, because {unfit}. Take it out of 'tools'."
    return listing


def _names(names: Iterable[str]) -> str:
    shown = [name[:LONGEST_NAME].encode("unicode_escape").decode() for name in names]
    return some_of(shown, MOST_NAMED)
