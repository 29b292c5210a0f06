"""The project picker's buttons."""

from bot.slack.buttons.button import Pressing
from core.errors import Refused
from storage.database import Transaction
from storage.slack import inbox
from storage.slack.inbox import InboxStatus


def pick(tx: Transaction, pressing: Pressing) -> None:
    held = inbox.find(tx, pressing.detail)
    if not held or held.status != InboxStatus.HELD:
        raise Refused("That request is no longer waiting for a project.")
    if held.payload["user"] != pressing.actor.id:
        raise Refused("Only the person who asked can pick the project.")
    inbox.reopen(tx, held.key, held.payload | {"picked_project": pressing.subject})
