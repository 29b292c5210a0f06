"""`threadsmith cleanup`."""

from pathlib import Path
from typing import Annotated

import typer

from bot.cli.options import ConfigFile


def cleanup(
    config: ConfigFile = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would be removed.")] = False,
) -> None:
    """Remove what has served its time, as the service does by itself. Safe beside a running service."""
    import asyncio

    if not asyncio.run(_clean(config, dry_run)):
        raise typer.Exit(1)


async def _clean(config: Path | None, dry_run: bool) -> bool:
    from bot.config import load
    from bot.services import standalone_cleanup
    from core.cleanup.report import NotRemoved

    found, complete = False, True
    async with standalone_cleanup(load(config)) as cleaning:
        async for swept in cleaning.sweep(dry_run=dry_run):
            found = True
            if isinstance(swept, NotRemoved):
                typer.echo(f"Could not remove {swept.what}: {swept.cause}", err=True)
                complete = False
            else:
                typer.echo(f"{'Would remove' if dry_run else 'Removed'} {swept}")
    if not found:
        typer.echo("There is nothing to remove.")
    return complete
