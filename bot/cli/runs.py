"""`threadsmith runs` and `threadsmith cancel`."""

from typing import Annotated

import typer

from bot.cli.remote.running import Format, FormatOption, run


def runs(
    project: Annotated[str | None, typer.Option("--project", "-p", help="Only this project's.")] = None,
    status: Annotated[
        str | None, typer.Option(help="queued, running, waiting, done, failed or cancelled.")
    ] = None,
    session: Annotated[str | None, typer.Option(help="Only this session's.")] = None,
    mine: Annotated[bool, typer.Option("--mine", help="Only in sessions that this token started.")] = False,
    limit: Annotated[int, typer.Option(help="Up to 100.")] = 20,
    after: Annotated[str | None, typer.Option(help="Where the page before left off.")] = None,
    shape: FormatOption = Format.TEXT,
) -> None:
    """List runs, newest first."""
    from bot.cli.remote.listing import list_runs

    wanted = {"project": project, "status": status, "session_id": session, "mine": mine}
    run(list_runs({**wanted, "limit": limit, "after": after}, shape))


def cancel(run_id: Annotated[str, typer.Argument(metavar="RUN", help="The run's id.")]) -> None:
    """Stop a run. Its changes so far are kept."""
    from bot.cli.remote import deciding

    run(deciding.cancel(run_id))
