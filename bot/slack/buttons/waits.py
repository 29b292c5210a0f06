"""The buttons on cards, and Stop."""

from bot.slack.buttons.button import Pressing
from bot.slack.views.blocks import Press
from storage.database import Transaction


def approve(tx: Transaction, pressing: Pressing) -> None:
    grant = pressing.click.press is Press.GRANT
    pressing.verbs.decisions.approve(tx, pressing.subject, pressing.actor, grant=grant)


def deny(tx: Transaction, pressing: Pressing) -> None:
    pressing.verbs.decisions.deny(tx, pressing.subject, pressing.actor)


def answer(tx: Transaction, pressing: Pressing) -> None:
    chosen = [int(index) for index in pressing.click.checked or pressing.detail.split()]
    pressing.verbs.decisions.answer(tx, pressing.subject, pressing.actor, chosen)


def stop(tx: Transaction, pressing: Pressing) -> None:
    run = pressing.run(tx)
    pressing.verbs.conversation.cancel(tx, run.session_id, pressing.actor, run.id)
