"""`compact`."""

from bot.slack.commands.command import Command, Invocation
from bot.slack.outbound.parcels import Content
from storage.database import Transaction


def _compact(tx: Transaction, invocation: Invocation, _arguments: list[str]) -> Content | None:
    return invocation.order(tx, "compact", "compact", {})


COMPACT = Command("compact", "Summarise the conversation, to make room.", _compact, needs_thread=True)
