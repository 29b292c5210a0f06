"""`threadsmith init`."""

import shlex
import shutil
import sys
from pathlib import Path
from typing import Annotated

import typer

from bot.cli.options import ConfigFile


def init(
    config: ConfigFile = None,
    repo: Annotated[str | None, typer.Option(help="The first project's git URL or path.")] = None,
) -> None:
    """Write a first threadsmith.toml, and a .env for the secrets."""
    from bot.cli.interview import interview

    typer.echo(typeable(interview(config, repo)))


def typeable(hint: str) -> str:
    """After `make run` the program is in .venv and not on PATH, so a hint names it as it was started."""
    started, found = sys.argv[0], shutil.which("threadsmith")
    if found and Path(found).resolve() == Path(started).resolve():
        return hint
    return hint.replace("`threadsmith ", f"`{shlex.quote(started)} ")
