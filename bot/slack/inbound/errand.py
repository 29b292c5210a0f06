"""One stored delivery on its way through a handler."""

from collections.abc import Callable
from dataclasses import dataclass

from bot.slack.inbound.deliveries import Delivery, Form, HomeOpened, Shortcut, SlashCommand
from bot.slack.outbound import parcels
from bot.slack.outbound.parcels import Content, Whisper
from storage.chat.inbox import InboxStatus
from storage.database import Transaction

Step = Callable[[Transaction], InboxStatus | None]
"""A handler's writes. They commit together with the inbox row's new status, which by default is done."""


@dataclass(frozen=True)
class Errand:
    key: str
    delivery: Delivery
    is_retry: bool = False
    """An earlier attempt began, and nobody knows how far it got."""

    def answering(self, work: Callable[[Transaction], Content | None]) -> Step:
        def step(tx: Transaction) -> None:
            if answer := work(tx):
                self.whisper(tx, answer)

        return step

    def whisper(self, tx: Transaction, content: Content) -> None:
        """Answers only the person who did this, where they did it."""
        if isinstance(delivery := self.delivery, HomeOpened):
            return
        whisper = Whisper(
            channel=delivery.channel,
            # Slack hides an ephemeral reply to a message that has no replies yet, so that one gets none.
            thread_ts=None if isinstance(delivery, SlashCommand) else delivery.thread_ts,
            user=delivery.user,
            content=content,
            # These work even where the bot is no member.
            response_url=delivery.response_url
            if isinstance(delivery, SlashCommand | Shortcut | Form)
            else None,
        )
        parcels.put(tx, f"whisper/{self.key}", whisper)


def nothing(status: InboxStatus = InboxStatus.DONE) -> Step:
    return lambda _: status
