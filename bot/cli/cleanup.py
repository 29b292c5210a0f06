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

    asyncio.run(_clean(config, dry_run))


async def _clean(config: Path | None, dry_run: bool) -> None:
    from bot.app import standalone_cleanup
    from core.config.loading import load

    found = False
    async with standalone_cleanup(load(config)) as cleaning:
        async for removed in cleaning.sweep(dry_run=dry_run):
            typer.echo(f"{'Would remove' if dry_run else 'Removed'} {removed}")
            found = True
    if not found:
        typer.echo("There is nothing to remove.")
