"""Stores what Slack delivers. A transport acknowledges only once this has returned."""

import re
from dataclasses import dataclass
from typing import Any

import structlog

from bot.slack.inbound.deliveries import Delivery, Message, NativeStop
from bot.slack.inbound.payloads import Payload, read_payload
from core.config.secrets import Secrets
from storage.chat import inbox
from storage.chat.inbox import InboxStatus
from storage.database import Database, Transaction

_STOP = re.compile(r"\s*(<@\w+>\s*)?!stop\b", re.IGNORECASE)
_NOT_TAKEN = (InboxStatus.IGNORED, InboxStatus.UNMATCHED)

logger = structlog.get_logger()


def thread_lane(channel: str, ts: str) -> str:
    return f"{channel}/{ts}"


def store(tx: Transaction, key: str, delivery: Delivery) -> None:
    payload = delivery.model_dump(mode="json")
    if not (earlier := inbox.find(tx, key)):
        if isinstance(delivery, Message):
            _overtake_with_stop(tx, key, delivery)
            inbox.add(tx, key, thread_lane(delivery.channel, delivery.root_ts), delivery.ts, payload)
        else:
            # A lane of its own, so that Stop never waits behind a download.
            inbox.add(tx, key, key, f"{tx.now:.6f}", payload)
    elif isinstance(delivery, Message) and delivery.addressed and earlier.status in _NOT_TAKEN:
        # An edit that adds the mention arrives under the original's `ts`.
        inbox.reopen(tx, key, payload)


def _overtake_with_stop(tx: Transaction, key: str, message: Message) -> None:
    """Stops the run now. The message itself keeps its place, to stop what those before it go on to start."""
    if not _STOP.match(message.text):
        return
    ahead = inbox.first_in_lane(tx, thread_lane(message.channel, message.root_ts), InboxStatus.PENDING)
    if ahead and ahead.ts < message.ts:
        stop = NativeStop(user=message.user, channel=message.channel, thread_ts=message.root_ts, quietly=True)
        store(tx, f"{key}/overtaking", stop)


@dataclass(frozen=True)
class Intake:
    database: Database
    secrets: Secrets
    bot_user: str

    async def take(self, payload: Payload) -> None:
        try:
            found = read_payload(self.cleaned(payload), self.bot_user)
        except (KeyError, TypeError, ValueError, AttributeError, RecursionError) as error:
            # Slack would only send the same thing again.
            logger.warning("A delivery from Slack has an unknown shape and was dropped", cause=repr(error))
            return
        if found:
            await self.database.write(lambda tx: store(tx, *found))

    def cleaned(self, value: Any) -> Any:
        """With no secret of ours, and no half of a character that storage would refuse."""
        match value:
            case str():
                return self.secrets.redact(value.encode(errors="replace").decode())
            case list():
                return [self.cleaned(item) for item in value]
            case dict():
                return {name: self.cleaned(item) for name, item in value.items()}
        return value
