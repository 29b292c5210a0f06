"""What `doctor` finds out about a server."""

import asyncio

from core.config.loading import Config
from core.errors import ConfigError
from core.extensions.mcp import pinning
from core.extensions.mcp.link import START_SECONDS, Dialler
from core.extensions.mcp.listing import Listing, read_listing
from core.extensions.mcp.wire import Unreachable
from storage.engine import inspection


async def check_server(config: Config, name: str) -> str:
    settings = config.settings.mcp[name]
    try:
        async with Dialler(name, settings, config.secrets).connect() as link, asyncio.timeout(START_SECONDS):
            listing = await read_listing(link, name, settings, config.secrets)
    except Unreachable as error:
        raise ConfigError(f"It can't be reached: {error}.") from None
    if not settings.tools:
        raise ConfigError(f"No tool is allowed yet. List some in 'tools'. It has: {listing.others or 'none'}")
    if problems := [*listing.problems.values(), *await _changes(config.database_url, listing)]:
        raise ConfigError(" ".join(problems))
    return f"offers {', '.join(listing.definitions)}" + f"; not allowed: {listing.others}" * bool(
        listing.others
    )


async def _changes(database_url: str, listing: Listing) -> list[str]:
    """They are stored, so that the operator can accept them while the service is down."""
    if not await inspection.exists(database_url):
        return []
    async with inspection.inspecting(database_url) as database:
        seen = await database.write(lambda tx: pinning.record(tx, listing.definitions))
    return [pinning.withheld(pin.tool) for pin in seen if pin.changed]
