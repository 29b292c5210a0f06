"""`threadsmith init`."""

import shlex
import shutil
import sys
from pathlib import Path
from typing import Annotated

import typer

from bot.cli.options import ConfigFile
from core.errors import ThreadsmithError


def init(
    config: ConfigFile = None,
    repo: Annotated[str | None, typer.Option(help="The first project's git URL or path.")] = None,
    prepare: Annotated[
        bool, typer.Option(help="Then install the project's dependencies, and run its checks once.")
    ] = True,
) -> None:
    """Write a first threadsmith.toml and a .env for the secrets, and try the project."""
    from bot.cli.interview import interview

    written = interview(config, repo)
    typer.echo(written.summary)
    if prepare:
        option = f" --config {shlex.quote(str(written.file))}" if config else ""
        _try_project(
            written.file, written.project, f"`threadsmith doctor --project {written.project}{option}`"
        )
    typer.echo(typeable(written.next_steps))


def _try_project(file: Path, project: str, again: str) -> None:
    """Whatever comes of it, the config has been written, and so `init` has succeeded."""
    from bot.cli.report import report

    typer.echo(f"Now trying {project}. Ctrl-C skips that, and keeps what was written.\n")
    try:
        is_healthy = report(file, project)
    except ThreadsmithError as error:
        is_healthy = False
        typer.echo(typeable(str(error)))
    except KeyboardInterrupt:
        typer.echo(typeable(f"\nStopped. The config is kept, and {again} tries the project again."))
        raise
    typer.echo("" if is_healthy else typeable(f"\nThe config is kept. After a fix, {again} tries again."))


def typeable(hint: str) -> str:
    """After `make run` the program is in .venv and not on PATH, so a hint names it as it was started."""
    started, found = sys.argv[0], shutil.which("threadsmith")
    if found and Path(found).resolve() == Path(started).resolve():
        return hint
    return hint.replace("`threadsmith ", f"`{shlex.quote(started)} ")
