"""The bot's reactions."""

import re

from ..errors import SlackError
from .arguments import find_message, required


def add(slack, args):
    message, name = _target(slack, args)
    if name in message.reactions:
        raise SlackError("already_reacted", name)
    message.reactions.add(name)
    slack.changed()
    return {}


def remove(slack, args):
    message, name = _target(slack, args)
    if name not in message.reactions:
        raise SlackError("no_reaction", name)
    message.reactions.remove(name)
    slack.changed()
    return {}


def _target(slack, args):
    if not re.fullmatch(r"[a-z0-9_+-]+", required(args, "name")):
        raise SlackError("invalid_name", args["name"])
    return find_message(slack, args, "timestamp"), args["name"]
