"""The `threadsmith` command. Each module imports its heavy parts only when it runs."""

import sys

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
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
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
):
    app.command()(command)
for follower in (ask.ask, ask.follow):
    app.command(rich_help_panel="Clients of a running service", epilog=EXIT_CODES)(follower)
for client in (runs.runs, decide.approve, decide.deny, runs.cancel, mcp.mcp):
    app.command(rich_help_panel="Clients of a running service", epilog=ENVIRONMENT)(client)


def main() -> None:
    try:
        app()
    except (ThreadsmithError, StorageError) as error:
        sys.exit(f"threadsmith: {init.typeable(str(error))}")
