"""Answers to the project picker, by button or in words."""

import re

from bot.slack.inbound.deliveries import Message
from bot.slack.inbound.intake import thread_lane
from bot.slack.text.inbound import straighten
from core.errors import Refused
from storage.chat import inbox
from storage.chat.inbox import InboxRow, InboxStatus
from storage.database import Transaction

_TYPED_PICK = re.compile(r"""(?:!?use\s+|project=)?["'`]?([\w.-]+?)["'`]?\.?""", re.IGNORECASE)


def pick(tx: Transaction, held: InboxRow | None, user: str, project: str) -> None:
    if not held or held.status != InboxStatus.HELD:
        raise Refused("That request is no longer waiting for a project.")
    if held.payload["user"] != user:
        raise Refused("Only the person who asked can pick the project.")
    inbox.reopen(tx, held.key, held.payload | {"picked_project": project})


def held_request(tx: Transaction, message: Message) -> InboxRow | None:
    return inbox.first_in_lane(tx, thread_lane(message.channel, message.root_ts), InboxStatus.HELD)


def typed_pick(text: str) -> str | None:
    found = _TYPED_PICK.fullmatch(straighten(text).strip())
    return found[1].lower() if found else None
