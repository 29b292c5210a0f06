"""`projects` and `use`."""

from bot.slack.commands.command import Command, Invocation
from bot.slack.outbound.parcels import Content
from bot.slack.views import blocks
from core.errors import Refused
from storage.chat import defaults
from storage.database import Transaction

MOST_LISTED = 30


def _list(tx: Transaction, invocation: Invocation, _arguments: list[str]) -> Content:
    place = invocation.place
    usable, here, own = (
        place.usable_projects(),
        place.channel_project(tx),
        defaults.of(tx, place.actor.id).project,
    )
    rows = []
    for name in usable[:MOST_LISTED]:
        facts = [f"*{name}*", f"{place.governance.project(name).mode} mode"]
        facts += ["this channel's default"] * (name == here) + ["your default"] * (name == own)
        rows.append(" · ".join(facts))
    if len(usable) > MOST_LISTED:
        rows.append(f"and {len(usable) - MOST_LISTED} more")
    return Content(text="\n".join(rows))


def _use(tx: Transaction, invocation: Invocation, arguments: list[str]) -> Content:
    if not arguments:
        return _list(tx, invocation, arguments)
    place = invocation.place
    project = None if arguments[0] == "none" else place.named_project(arguments[0])
    if arguments[-1] == "me" or place.channel.startswith("D"):
        defaults.choose(tx, place.actor.id, "project", project)
        return blocks.notice(
            f"Your default project is now {project}." if project else "You now have no default project."
        )
    if place.configured:
        raise Refused(
            f"The config ties this channel to {place.configured}. Begin a request with project=NAME instead."
        )
    # Whoever takes a channel away from a project should have a say in that project.
    if (current := place.channel_project(tx)) and not place.actor.admin:
        place.governance.require_user(current, place.actor)
    defaults.choose(tx, place.channel, "project", project)
    return blocks.notice(
        f"New threads in this channel now use {project}."
        if project
        else "This channel now has no default project."
    )


PROJECTS = Command("projects", "List the projects that you can use.", _list)
USE = Command(
    "use",
    "Set this channel's default project, or with `me` your own. `none` clears it.",
    _use,
    usage="PROJECT [me]",
    takes=r"(\S+( (for )?me)?)?",
)
