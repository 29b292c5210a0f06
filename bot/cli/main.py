"""The `threadsmith` command. Each module imports its heavy parts only when it runs."""

import sys
from collections.abc import Callable
from typing import Annotated

import typer

from bot.cli import (
    ask,
    audit,
    backup,
    cleanup,
    decide,
    doctor,
    init,
    login,
    manifest,
    mcp,
    pins,
    policy,
    restore,
    runs,
    serve,
)
from bot.cli.remote.running import ENVIRONMENT, EXIT_CODES
from core.errors import ThreadsmithError
from storage.errors import StorageError

app = typer.Typer(
    help="A self-hosted coding agent that a team talks to in Slack.",
    no_args_is_help=True,
    epilog="ask, follow, runs, approve, deny, accept-tests, cancel and mcp are clients of a running service.",
    # Loading Rich to draw the help would take as long as all the rest.
    rich_markup_mode=None,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _print_version(is_wanted: bool) -> None:
    if is_wanted:
        from importlib.metadata import version

        typer.echo(f"threadsmith {version('threadsmith')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def _add(*commands: Callable[..., None], epilog: str | None = None) -> None:
    for command in commands:
        # Left to itself, the list of commands cuts each summary short.
        app.command(short_help=command.__doc__, epilog=epilog)(command)


_add(
    serve.serve,
    init.init,
    doctor.doctor,
    login.login,
    manifest.manifest,
    policy.policy,
    pins.pins,
    audit.audit,
    cleanup.cleanup,
    backup.backup,
    restore.restore,
)
_add(ask.ask, ask.follow, epilog=EXIT_CODES)
_add(runs.runs, decide.approve, decide.deny, decide.accept_tests, runs.cancel, mcp.mcp, epilog=ENVIRONMENT)


def main() -> None:
    try:
        app()
    except (ThreadsmithError, StorageError) as error:
        sys.exit(f"threadsmith: {init.typeable(str(error))}")
