"""`threadsmith pins`."""

from pathlib import Path
from typing import Annotated

import typer

from bot.cli.init import typeable
from bot.cli.options import ConfigFile


def pins(
    config: ConfigFile = None,
    accept: Annotated[
        str | None, typer.Option(metavar="TOOL", help="Pin this tool as it is now, and offer it again.")
    ] = None,
) -> None:
    """List the pinned MCP tools, and show or accept what has changed in them."""
    import asyncio

    asyncio.run(_list(config) if accept is None else _accept(config, accept))


async def _list(config: Path | None) -> None:
    from bot.config import load
    from core.config.extensions import tool_name
    from core.extensions.mcp import pinning
    from storage.engine.inspection import inspecting
    from storage.projects.pins import every

    loaded = load(config)
    settings = loaded.settings
    names = [tool_name(name, tool) for name, server in settings.mcp.items() for tool in server.tools]
    if not names:
        typer.echo("No MCP tool is configured. Add [mcp.NAME], with a list of 'tools'.")
        return
    async with inspecting(loaded.database_url) as database:
        known = await database.read(every)
    for name in names:
        if (pin := known.get(name)) and pin.changed:
            command = typeable(f"`threadsmith pins --accept {name}@{pinning.fingerprint(pin.changed)}`")
            typer.echo(f"withheld {name}\n{pinning.difference(pin)}\nTo accept this: {command}")
        else:
            typer.echo(f"{'pinned' if pin else 'not seen':8} {name}")


async def _accept(config: Path | None, wanted: str) -> None:
    from bot.config import load
    from core.extensions.mcp import pinning
    from storage.engine.inspection import inspecting

    async with inspecting(load(config).database_url) as database:
        pin = await database.write(lambda tx: pinning.accept(tx, wanted))
    typer.echo(f"{pinning.difference(pin)}\nAccepted. {pin.tool} is offered from the next run on.")
