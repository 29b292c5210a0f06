"""`threadsmith serve` and `threadsmith cleanup`, which both build the service."""

import asyncio
import gc
import os
import sys
from contextlib import suppress
from pathlib import Path

import typer

from bot import app
from bot.cli.local.init import set_up
from bot.cli.local.rehearsal import as_rehearsal, confined
from bot.config import load
from bot.logs import configure_logs
from bot.reloading.hangups import Hangups
from bot.reloading.source import ConfigSource
from bot.services import standalone_cleanup
from core.cleanup.report import NotRemoved
from core.config.loading import Config, find_file

ALLOCATIONS_PER_COLLECTION = 20_000


def serve(
    config: Path | None, host: str | None, port: int | None, hangups: Hangups, take_over: bool = False
) -> None:
    flags = {"server.host": host, "server.port": port}
    if not (config or find_file() or load().settings.projects) and sys.stdin.isatty():
        set_up(None, None, prepare=True)
    source = ConfigSource(config, flags, config.absolute() if config else find_file())
    loaded = load(config, flags)
    configure_logs(loaded.secrets, loaded.settings.server.log_format)
    _tune_interpreter()
    asyncio.run(_serve(loaded, take_over, hangups, source))


async def _serve(config: Config, take_over: bool, hangups: Hangups, source: ConfigSource) -> None:
    if rehearsal := await as_rehearsal(config, take_over=take_over):
        await app.serve(rehearsal, connects=(), hangups=hangups)
    else:
        await app.serve(config, hangups=hangups, source=source)


def _tune_interpreter() -> None:
    """Together these save about a seventh of the time that 50 threads take (docs/speed.md)."""
    gc.set_threshold(ALLOCATIONS_PER_COLLECTION)
    # Later versions do this by themselves. Otherwise each child process gets a thread.
    if sys.version_info < (3, 12) and sys.platform == "linux":
        with suppress(OSError, AttributeError):
            os.close(os.pidfd_open(os.getpid()))
            asyncio.set_child_watcher(asyncio.PidfdChildWatcher())


async def clean_up(config: Path | None, dry_run: bool) -> bool:
    found, complete = False, True
    async with standalone_cleanup(await confined(load(config))) as cleanup:
        async for swept in cleanup.sweep(dry_run=dry_run):
            found = True
            if isinstance(swept, NotRemoved):
                typer.echo(f"Could not remove {swept.what}: {swept.cause}", err=True)
                complete = False
            else:
                typer.echo(f"{'Would remove' if dry_run else 'Removed'} {swept}")
    if not found:
        typer.echo("There is nothing to remove.")
    return complete
