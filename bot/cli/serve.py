"""`threadsmith serve`."""

import asyncio
import sys
from typing import Annotated

import typer

from bot.cli.init import init
from bot.cli.options import ConfigFile


def serve(
    config: ConfigFile = None,
    host: Annotated[str | None, typer.Option(help="Overrides server.host.")] = None,
    port: Annotated[int | None, typer.Option(help="Overrides server.port.")] = None,
) -> None:
    """Run the service. With nothing configured, on a terminal, it goes through init first."""
    from bot import app
    from bot.config import load
    from bot.logs import configure_logs
    from core.config.loading import find_file

    flags = {"server.host": host, "server.port": port}
    if not (config or find_file() or load().settings.projects) and sys.stdin.isatty():
        init()
    loaded = load(config, flags)
    configure_logs(loaded.secrets, loaded.settings.server.log_format)
    asyncio.run(app.serve(loaded))
