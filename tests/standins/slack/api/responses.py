"""Answers to a command or a click, through its response_url or its acknowledgement."""

import secrets
import time
from dataclasses import dataclass, field

from aiohttp import web

from ..directory import BOT_USER
from ..errors import SlackError
from ..objects import Message
from .arguments import find_thread, flag
from .chat import publish, rewrite, withdraw
from .content import accept_content

MOST_USES, LIFETIME = 5, 30 * 60


@dataclass
class Origin:
    """Where a person acted, and so where the answer goes."""

    user: str
    channel: str
    clicked: Message | None = None
    issued: float = field(default_factory=time.monotonic)
    uses: int = 0


def issue_url(slack, origin):
    id = secrets.token_hex(12)
    slack.response_urls[id] = origin
    return f"{slack.origin}/respond/{id}"


def use(slack, id, args):
    origin = slack.response_urls.get(id)
    if origin is None or time.monotonic() - origin.issued > LIFETIME:
        raise SlackError("expired_url")
    if origin.uses >= MOST_USES:
        raise SlackError("used_url", f"a response_url works {MOST_USES} times")
    origin.uses += 1
    answer(slack, origin, args)
    return web.Response(text="ok")


def answer(slack, origin, args):
    if "markdown_text" in args:
        raise SlackError("no_text", "a response does not take markdown_text")
    original = origin.clicked if origin.clicked and origin.clicked.user == BOT_USER else None
    if original and flag(args, "delete_original"):
        withdraw(slack, original)
    # The answer to a click replaces the clicked message for everyone, unless it says otherwise.
    elif original and flag(args, "replace_original", default=True):
        rewrite(slack, original, **{"text": "", "blocks": [], "attachments": []} | accept_content(args))
    else:
        _post(slack, origin, args)


def _post(slack, origin, args):
    visible_to = None if args.get("response_type") == "in_channel" else origin.user
    thread = find_thread(slack, slack.channels[origin.channel], args)
    publish(slack, origin.channel, visible_to=visible_to, thread_ts=thread, **accept_content(args))
