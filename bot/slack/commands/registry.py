"""Every subcommand, in the order that `help` lists them."""

from bot.slack.commands import (
    artifacts,
    changes,
    checks,
    choosing,
    compact,
    console,
    cost,
    cron,
    fork,
    grants,
    help,
    memory,
    merge,
    muting,
    projects,
    pull_request,
    skills,
    status,
    stop,
)
from bot.slack.commands.command import AnyCommand

COMMANDS: dict[str, AnyCommand] = {}
_ALL: tuple[AnyCommand, ...] = (
    help.listing(COMMANDS),
    status.STATUS,
    stop.STOP,
    projects.PROJECTS,
    projects.USE,
    choosing.MODEL,
    choosing.MODE,
    cost.COST,
    console.CONSOLE,
    grants.GRANTS,
    muting.MUTE,
    muting.UNMUTE,
    changes.DIFF,
    changes.UNDO,
    compact.COMPACT,
    fork.FORK,
    merge.MERGE,
    pull_request.PR,
    cron.CRON,
    artifacts.PUBLISH,
    artifacts.ARTIFACTS,
    checks.CHECK,
    skills.listing(COMMANDS),
    memory.MEMORY,
)
COMMANDS |= {command.name: command for command in _ALL}
