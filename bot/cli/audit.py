"""`threadsmith audit`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from bot.cli.options import ConfigFile


def audit(
    config: ConfigFile = None,
    project: Annotated[str | None, typer.Option(help="Only this project's sessions.")] = None,
    session: Annotated[str | None, typer.Option(help="Only this session.")] = None,
) -> None:
    """Print who asked, who decided and what ran, as JSON Lines. Exits 1 if a hash chain is broken."""
    import asyncio

    if not asyncio.run(_export(config, project, session)):
        raise typer.Exit(1)


async def _export(config: Path | None, project: str | None, session: str | None) -> bool:
    from bot.config import load
    from core.sessions.audit import trails
    from storage.engine.inspection import inspecting

    sessions = broken = 0
    async with inspecting(load(config).database_url) as database:
        async for trail in trails(database, project, session):
            for record in trail.records:
                typer.echo(json.dumps(record))
            sessions += 1
            if trail.broken_at:
                broken += 1
                typer.echo(f"The log of {trail.session_id} was altered at event {trail.broken_at}.", err=True)
    typer.echo(f"Hash chains: {sessions - broken} intact, {broken} broken.", err=True)
    return not broken
