"""Reading a call's arguments, and finding what they name."""

import contextlib
import json

from ..errors import SlackError

STRUCTURED = ("blocks", "attachments", "metadata", "view", "files")


async def read_arguments(request):
    """The same dict whether the client used the query, a form or JSON."""
    args = dict(request.query)
    if request.content_type == "application/json" and await request.read():
        args |= await request.json()
    else:
        args |= await request.post()
    for name in STRUCTURED:
        if isinstance(args.get(name), str):
            # What doesn't parse stays a string, which its method then rejects.
            with contextlib.suppress(ValueError):
                args[name] = json.loads(args[name])
    return {name: value for name, value in args.items() if value is not None}


def required(args, name):
    if args.get(name) in (None, ""):
        raise SlackError("invalid_arguments", f"missing required field: {name}")
    return args[name]


def flag(args, name, default=False):
    return str(args.get(name, default)).lower() in ("1", "true")


def require_scope(slack, scope):
    if scope not in slack.scopes:
        raise SlackError("missing_scope", scope, needed=scope, provided=",".join(sorted(slack.scopes)))


def visible_channel(slack, id):
    channel = slack.channels.get(id)
    if channel is None or not (channel.bot_is_member or channel.kind == "channel"):
        raise SlackError("channel_not_found", id)
    return channel


def joined_channel(slack, id):
    channel = visible_channel(slack, id)
    if not channel.bot_is_member:
        raise SlackError("not_in_channel", id)
    return channel


def find_message(slack, args, key="ts", error="message_not_found"):
    channel = joined_channel(slack, required(args, "channel"))
    if required(args, key) not in slack.history[channel.id]:
        raise SlackError(error, f"{args[key]!r} in {channel.id}")
    return slack.history[channel.id][args[key]]


def find_thread(slack, channel, args):
    """The root that `thread_ts` leads to, or None for the top level."""
    if not args.get("thread_ts"):
        return None
    parent = find_message(slack, args | {"channel": channel.id}, "thread_ts", "thread_not_found")
    return parent.thread_ts or parent.ts


def find_user(slack, id):
    if id not in slack.users:
        raise SlackError("user_not_found", id)
    return slack.users[id]


def page(slack, items, args, default_limit=100):
    """One page of `items`, and the fields that lead to the next."""
    cursor, limit = args.get("cursor") or "at:0", str(args.get("limit", 0))
    if not (cursor.startswith("at:") and cursor[3:].isdigit()):
        raise SlackError("invalid_cursor", cursor)
    if not limit.isdigit():
        raise SlackError("invalid_limit", limit)
    start = int(cursor[3:])
    end = start + min(int(limit) or default_limit, slack.page_size)
    more = end < len(items)
    return items[start:end], {
        "has_more": more,
        "response_metadata": {"next_cursor": f"at:{end}" if more else ""},
    }
