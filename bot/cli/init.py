"""`threadsmith init`."""

from typing import Annotated

import typer

from bot.cli.options import ConfigFile


def init(
    config: ConfigFile = None,
    repo: Annotated[str | None, typer.Option(help="The first project's git URL or path.")] = None,
) -> None:
    """Write a first threadsmith.toml, and a .env for the secrets."""
    from bot.cli.interview import interview

    interview(config, repo)
