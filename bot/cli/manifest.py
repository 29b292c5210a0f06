"""`threadsmith manifest`."""

import json
import re
from typing import Annotated

import typer

from bot.cli.options import ConfigFile
from core.errors import ConfigError


def manifest(
    config: ConfigFile = None,
    name: Annotated[str, typer.Option(help="The app's name in Slack.")] = "Threadsmith",
    command: Annotated[str, typer.Option(help="The slash command, which also names the bot.")] = "/smith",
    http: Annotated[
        bool, typer.Option("--http", help="Signed HTTP at server.public_url, not Socket Mode.")
    ] = False,
    agent: Annotated[
        bool, typer.Option("--agent", help="Slack's native status and Stop. Locks out guests.")
    ] = False,
) -> None:
    """Print the Slack app's manifest as JSON."""
    from bot.config import load
    from bot.slack.manifest import manifest as build

    command = "/" + command.lower().removeprefix("/")
    if not re.fullmatch(r"/[a-z0-9_-]{1,31}", command):
        raise ConfigError("--command takes up to 31 letters, digits, dashes and underscores.")
    if not 0 < len(name) <= 35:
        raise ConfigError("--name takes up to 35 characters.")
    public_url = load(config).settings.server.public_url if http else None
    if http and not public_url:
        raise ConfigError(
            "--http needs server.public_url: the address at which Slack can reach this service."
        )
    typer.echo(json.dumps(build(name=name, command=command, public_url=public_url, agent=agent), indent=2))
