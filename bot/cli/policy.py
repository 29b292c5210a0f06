"""`threadsmith policy`."""

from typing import Annotated

import typer

from bot.cli.options import ConfigFile


def policy(
    tool: Annotated[str, typer.Argument(help="bash, edit, write, read, ...")],
    subject: Annotated[
        str, typer.Argument(help="The command, in quotes, the path in the repository, or the host.")
    ] = "",
    project: Annotated[str | None, typer.Option(help="Needed when there are several.")] = None,
    mode: Annotated[str | None, typer.Option(help="A thread's stricter mode.")] = None,
    session: Annotated[
        str | None, typer.Option(help="A session's id, for its project, mode and grants.")
    ] = None,
    config: ConfigFile = None,
) -> None:
    """Say whether a tool call would run, ask or be denied, and why."""
    import asyncio

    from bot.config import load
    from bot.explain import Query, explain

    for line in asyncio.run(explain(load(config), Query(tool, subject, project, mode, session))):
        typer.echo(line)
