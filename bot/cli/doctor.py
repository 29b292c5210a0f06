"""`threadsmith doctor`."""

from typing import Annotated

import typer

from bot.cli.options import ConfigFile


def doctor(
    config: ConfigFile = None,
    project: Annotated[
        str | None,
        typer.Option(
            "--project",
            "-p",
            help="Only this one, in full: install it, run its checks, and show what was inferred.",
        ),
    ] = None,
) -> None:
    """Check every part of the set-up. Exits 1 if there is a problem."""
    from bot.cli.report import report

    if not report(config, project):
        raise typer.Exit(1)
