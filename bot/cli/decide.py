"""`threadsmith approve`, `deny` and `accept-tests`."""

from typing import Annotated

import typer

from bot.cli.remote.running import run

Named = Annotated[
    str | None,
    typer.Argument(metavar="[ID]", help="The approval's. With a run's, or none, each step is shown first."),
]


def approve(
    named: Named = None,
    for_session: Annotated[
        bool, typer.Option("--for-session", help="Also allow the session's later calls of the same kind.")
    ] = False,
) -> None:
    """Approve a step that a run waits for, or one more budget."""
    from bot.cli.remote import deciding

    run(deciding.decide(named, "approve", for_session=for_session))


def deny(
    named: Named = None, reason: Annotated[str | None, typer.Option(help="The agent reads it.")] = None
) -> None:
    """Deny a step that a run waits for."""
    from bot.cli.remote import deciding

    run(deciding.decide(named, "deny", reason))


def accept_tests(
    run_id: Annotated[str, typer.Argument(metavar="RUN", help="The run that ended with Tests changed.")],
    changes_id: Annotated[
        str | None, typer.Option("--id", help="Of its changed tests. Without it, they are shown first.")
    ] = None,
) -> None:
    """Accept a run's changed tests, and get the new verdict."""
    from bot.cli.remote import deciding

    run(deciding.accept_tests(run_id, changes_id))
