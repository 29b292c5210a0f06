"""The `threadsmith` command. Each module imports its heavy parts only when it runs."""

import sys

import typer

from bot.cli import audit, cleanup, doctor, init, login, manifest, pins, policy, serve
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
):
    app.command()(command)


def main() -> None:
    try:
        app()
    except (ThreadsmithError, StorageError) as error:
        sys.exit(f"threadsmith: {init.typeable(str(error))}")
