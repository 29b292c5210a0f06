"""Reading channels and their history."""

from decimal import Decimal, InvalidOperation

from ..directory import BOT_USER
from ..errors import SlackError
from ..wire import message_json
from .arguments import (
    find_message,
    find_user,
    flag,
    joined_channel,
    page,
    require_scope,
    required,
    visible_channel,
)

TYPES = {
    "public_channel": ("channel", "channels:read"),
    "private_channel": ("group", "groups:read"),
    "im": ("im", "im:read"),
    "mpim": ("mpim", "mpim:read"),
}


def replies(slack, args):
    channel = _readable(slack, args)
    root = find_message(slack, args, error="thread_not_found")
    found, more = page(slack, _in_range(slack.thread_of(channel.id, root.ts), args), args, 1000)
    # Slack puts the root on every page, whatever the range.
    return _listing(slack, [root, *found], args) | more


def history(slack, args):
    newest_first = reversed(slack.history[_readable(slack, args).id].values())
    shown = [each for each in newest_first if not each.thread_ts or each.subtype == "thread_broadcast"]
    found, more = page(slack, _in_range(shown, args), args)
    return _listing(slack, found, args) | more


def info(slack, args):
    return {"channel": _described(slack, args).wire()}


def members(slack, args):
    channel = _described(slack, args)
    found, more = page(slack, [user.id for user in slack.users.values() if channel.lists(user)], args)
    return {"members": found} | more


def list_all(slack, args):
    found, more = page(slack, _of_types(slack, args), args)
    return {"channels": [channel.wire() for channel in found]} | more


def list_joined(slack, args):
    user = find_user(slack, args.get("user", BOT_USER))
    found, more = page(slack, [channel for channel in _of_types(slack, args) if channel.lists(user)], args)
    # Unlike conversations.list, this method leaves `is_member` out.
    described = [{key: value for key, value in each.wire().items() if key != "is_member"} for each in found]
    return {"channels": described} | more


def _readable(slack, args):
    channel = joined_channel(slack, required(args, "channel"))
    require_scope(slack, channel.scope("history"))
    return channel


def _described(slack, args):
    channel = visible_channel(slack, required(args, "channel"))
    require_scope(slack, channel.scope("read"))
    return channel


def _of_types(slack, args):
    kinds = []
    for name in args.get("types", "public_channel").split(","):
        if name.strip() not in TYPES:
            raise SlackError("invalid_types", name)
        kind, scope = TYPES[name.strip()]
        require_scope(slack, scope)
        kinds.append(kind)
    wanted = [channel for channel in slack.channels.values() if channel.kind in kinds]
    return [channel for channel in wanted if channel.bot_is_member or channel.kind == "channel"]


def _in_range(messages, args):
    oldest, latest = _bound(args, "oldest", "0"), _bound(args, "latest", "Infinity")
    edges = (oldest, latest) if flag(args, "inclusive") else ()
    return [each for each in messages if oldest < Decimal(each.ts) < latest or Decimal(each.ts) in edges]


def _bound(args, name, default):
    try:
        return Decimal(str(args.get(name) or default))
    except InvalidOperation:
        raise SlackError(f"invalid_ts_{name}", args[name]) from None


def _listing(slack, messages, args):
    return {"messages": [message_json(slack, each, flag(args, "include_all_metadata")) for each in messages]}
