"""What a button's handler is given. Anyone who sees a button can press it, however old it is."""

from collections.abc import Callable
from dataclasses import dataclass

from bot.slack.inbound.deliveries import Click
from bot.slack.outbound.parcels import Content
from bot.verbs import Verbs
from core.errors import Refused
from core.policy.actors import Actor
from storage.database import Transaction
from storage.work import runs
from storage.work.runs import Run


@dataclass(frozen=True)
class Pressing:
    verbs: Verbs
    actor: Actor
    click: Click

    @property
    def subject(self) -> str:
        """A button's value is the id of what it acts on, then perhaps a space and a detail."""
        return self.click.value.partition(" ")[0]

    @property
    def detail(self) -> str:
        return self.click.value.partition(" ")[2]

    def run(self, tx: Transaction) -> Run:
        if run := runs.find(tx, self.subject):
            return run
        raise Refused("That button belongs to a session that no longer exists.")


Handler = Callable[[Transaction, Pressing], Content | None]
"""What it returns is shown only to the person who pressed."""
