"""`threadsmith ask` and `threadsmith follow`."""

import re
from typing import Annotated

import typer

from bot.cli.remote.running import Format, FormatOption, OnWait, OnWaitOption, Quiet, explaining, run

_SESSION_ID = re.compile(r"ses_[0-9a-f]+")


def ask(
    request: Annotated[
        list[str] | None, typer.Argument(help="What to do. Standard input is added to it, or is the request.")
    ] = None,
    project: Annotated[str | None, typer.Option("--project", "-p", help="If the token has several.")] = None,
    continues: Annotated[
        bool, typer.Option("--continue", "-c", help="Go on in the session that this token used last.")
    ] = False,
    session: Annotated[str | None, typer.Option(help="Go on in this session.")] = None,
    shape: FormatOption = Format.TEXT,
    on_wait: OnWaitOption = OnWait.ASK,
    quiet: Quiet = False,
    mode: Annotated[str | None, typer.Option(help="plan, ask, edit, standard or auto.")] = None,
    branch: Annotated[str | None, typer.Option(help="The branch to start from.")] = None,
    model: Annotated[str | None, typer.Option(help="One of the service's models.")] = None,
    channel: Annotated[str | None, typer.Option(help="Give it a thread in this Slack channel.")] = None,
    check: Annotated[
        list[str] | None, typer.Option(metavar="COMMAND", help="A command that must pass too. Repeatable.")
    ] = None,
    must_change: Annotated[bool, typer.Option("--must-change", help="Fail unless a file changes.")] = False,
    editable: Annotated[
        list[str] | None,
        typer.Option(metavar="PATTERN", help="Change only files that match this. Repeatable."),
    ] = None,
    tool: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Offer only this tool. Repeatable.")
    ] = None,
) -> None:
    """Give the agent a task and follow it. The answer goes to standard output, progress to standard error."""
    from bot.cli.remote import asking
    from bot.cli.remote.following import Manner
    from bot.cli.remote.request import read_request

    words = request or []
    if continues and not session and words and _SESSION_ID.fullmatch(words[0]):
        session, *words = words
    # Before the event loop starts, or Ctrl-C couldn't end the reading.
    with explaining():
        prompt = read_request(words)
    place = {"project": project, "session_id": session, "branch": branch, "channel": channel}
    checks = [{"name": f"check {number}", "run": each} for number, each in enumerate(check or [], 1)]
    limits = {"checks": checks, "must_change": must_change, "editable": editable, "tools": tool}
    fields = {"prompt": prompt, "mode": mode, "model": model, **place, **limits}
    run(asking.ask(fields, Manner(shape, on_wait, quiet), continues=continues))


def follow(
    run_id: Annotated[
        str | None, typer.Argument(metavar="[RUN]", help="Default: the latest in this token's sessions.")
    ] = None,
    shape: FormatOption = Format.TEXT,
    on_wait: OnWaitOption = OnWait.ASK,
    quiet: Quiet = False,
) -> None:
    """Pick up a run, or see how it ended, just as ask shows it. Ctrl-C leaves it running."""
    from bot.cli.remote import asking
    from bot.cli.remote.following import Manner

    run(asking.follow(run_id, Manner(shape, on_wait, quiet)))
