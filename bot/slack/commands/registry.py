"""Every subcommand, in the order that `help` lists them."""

from bot.slack.commands import (
    artifacts,
    changes,
    checks,
    choosing,
    cost,
    cron,
    grants,
    help,
    memory,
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
    grants.GRANTS,
    muting.MUTE,
    muting.UNMUTE,
    changes.DIFF,
    changes.UNDO,
    pull_request.PR,
    cron.CRON,
    artifacts.PUBLISH,
    artifacts.ARTIFACTS,
    checks.CHECK,
    skills.listing(COMMANDS),
    memory.MEMORY,
)
COMMANDS |= {command.name: command for command in _ALL}
