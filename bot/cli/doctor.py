"""`threadsmith doctor`."""

from pathlib import Path

import typer

from bot.cli.init import typeable
from bot.cli.options import ConfigFile

_COLOURS = {"ok": "green", "warning": "yellow", "problem": "red"}


def doctor(config: ConfigFile = None) -> None:
    """Check every part of the set-up. Exits 1 if there is a problem."""
    import asyncio

    if not asyncio.run(_report(config)):
        raise typer.Exit(1)


async def _report(config: Path | None) -> bool:
    from bot.doctor.examination import examine
    from bot.doctor.findings import Grade
    from core.config.loading import load

    loaded, healthy = load(config), True
    async for finding in examine(loaded):
        grade = typer.style(f"{finding.grade:8}", fg=_COLOURS[finding.grade])
        typer.echo(f"{grade} {finding.part}: {typeable(loaded.secrets.redact(finding.text))}")
        healthy &= finding.grade is not Grade.PROBLEM
    return healthy
