"""The project picker's buttons."""

from bot.slack.buttons.button import Pressing
from bot.slack.inbound import picking
from storage.chat import inbox
from storage.database import Transaction


def pick(tx: Transaction, pressing: Pressing) -> None:
    picking.pick(tx, inbox.find(tx, pressing.detail), pressing.actor.id, pressing.subject)
