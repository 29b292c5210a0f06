"""Modals, the Home tab, and the status of an agent session."""

import time
from dataclasses import dataclass, field

from ..block_schema import HOME, MODAL
from ..blocks import accept_view
from ..errors import SlackError
from ..objects import View
from .arguments import find_thread, find_user, joined_channel, required

STATUSES = ("processing", "active", "suspended", "closed")


@dataclass
class Trigger:
    user: str
    issued: float = field(default_factory=time.monotonic)
    used: bool = False


def issue_trigger(slack, user):
    id = slack.new_id("trigger.")
    slack.triggers[id] = Trigger(user)
    return id


def open_modal(slack, args):
    trigger = slack.triggers.get(required(args, "trigger_id"))
    if trigger is None:
        raise SlackError("invalid_trigger_id", args["trigger_id"])
    if trigger.used:
        raise SlackError("exchanged_trigger_id")
    if time.monotonic() - trigger.issued >= slack.trigger_lifetime:
        raise SlackError("expired_trigger_id")
    view = show_modal(slack, trigger.user, required(args, "view"))
    trigger.used = True
    return {"view": view.wire()}


def show_modal(slack, user, definition):
    view = View(slack.new_id("V"), user, accept_view(definition, MODAL), slack.new_ts())
    slack.opened_modals.append(view)
    slack.changed()
    return view


def publish_home(slack, args):
    user, definition = (
        find_user(slack, required(args, "user_id")).id,
        accept_view(required(args, "view"), HOME),
    )
    view = slack.homes.setdefault(user, View(slack.new_id("V"), user, definition, args.get("hash")))
    if args.get("hash", view.hash) != view.hash:
        raise SlackError("hash_conflict")
    view.definition, view.hash = definition, slack.new_ts()
    slack.changed()
    return {"view": view.wire()}


def set_session_status(slack, args):
    if not slack.agent_app:
        raise SlackError("not_agent_app")
    channel = joined_channel(slack, required(args, "channel_id"))
    if (thread := find_thread(slack, channel, args)) is None:
        raise SlackError("thread_ts_required")
    if args.get("status") not in STATUSES:
        raise SlackError("invalid_status", str(args.get("status")))
    if len(args.get("title", "")) > 200:
        raise SlackError("invalid_arguments", "title is over 200 characters")
    slack.statuses[channel.id, thread] = args["status"]
    slack.changed()
    return {}
