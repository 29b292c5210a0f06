"""Every subcommand, in the order that `help` lists them."""

from bot.slack.commands import choosing, cost, grants, help, muting, projects, status, stop
from bot.slack.commands.command import Command

COMMANDS: dict[str, Command] = {}
COMMANDS |= {
    command.name: command
    for command in (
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
    )
}
