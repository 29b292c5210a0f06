"""`threadsmith login`."""

from pathlib import Path
from typing import Annotated

import typer

from bot.cli.options import ConfigFile


def login(
    config: ConfigFile = None,
    revoke_all: Annotated[
        bool, typer.Option("--revoke-all", help="First sign everyone out, and end all unused links.")
    ] = False,
) -> None:
    """Print a one-time link that signs you in to the console as the operator."""
    import asyncio

    from bot.console.links import TERMS

    typer.echo(asyncio.run(_link(config, revoke_all)))
    typer.echo(f"{TERMS} Whoever opens it can see and approve everything.", err=True)


async def _link(config: Path | None, revoke_all: bool) -> str:
    from bot.config import load
    from bot.console.links import sign_in_link
    from core.config.people import CONSOLE_OPERATOR
    from storage.console import keys
    from storage.engine.inspection import inspecting

    settings = (loaded := load(config)).settings
    async with inspecting(loaded.database_url) as database:
        if revoke_all:
            await database.write(keys.revoke_all)
        return await database.write(lambda tx: sign_in_link(tx, settings.server, CONSOLE_OPERATOR))
