"""What a person can do on the page. Each action goes through the same driver as a test."""

import re

from ..directory import COMMAND
from ..reading import nodes


async def say(slack, user, channel, text, thread=None):
    text = _with_mentions(slack, text)
    command, _, rest = text.partition(" ")
    if command == COMMAND:
        if thread:
            raise AssertionError(f"{COMMAND} is not supported in threads.")
        return _outcome(await slack.slash(rest, user, channel)) | {"command": True}
    root = slack.history[channel][thread] if thread else None
    message = await slack.say(text, user, channel, root)
    return {"thread": thread or message.ts}


async def operate(slack, user, channel, surface, block, action, value=None):
    target = _surface(slack, user, channel, surface)
    for each in target.blocks:
        for control in nodes(each):
            if (each.get("block_id"), control.get("action_id")) == (block, action):
                return _outcome(await slack.operate(target, each, control, value, user))
    raise AssertionError("That changed just as you pressed it.")


async def submit(slack, user, channel, surface, values):
    return _outcome(await slack.submit_view(_surface(slack, user, channel, surface), values, user))


async def close(slack, user, channel, surface):
    _surface(slack, user, channel, surface).open = False
    slack.changed()
    return {}


async def open_home(slack, user, channel):
    return _outcome(await slack.open_home(user))


async def stop(slack, user, channel, thread):
    return _outcome(await slack.stop_session(slack.history[channel][thread], user))


ACTIONS = {action.__name__: action for action in (say, operate, submit, close, open_home, stop)}


def _with_mentions(slack, text):
    ids = {user.name.lower(): f"<@{user.id}>" for user in slack.users.values()}
    return re.sub(r"(?<![\w<`])@(\w+)", lambda found: ids.get(found[1].lower(), found[0]), text)


def _surface(slack, user, channel, id):
    views = {view.id: view for view in [*slack.modals(user), slack.home(user)] if view}
    surfaces = views | {each.ts: each for each in slack.ephemerals(user)} | slack.history[channel]
    if id not in surfaces:
        raise AssertionError("That is no longer there.")
    return surfaces[id]


def _outcome(delivery):
    if not delivery.acked:
        raise AssertionError("The app did not respond.")
    return {}
