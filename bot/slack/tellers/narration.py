"""What tellers share while they turn a batch of a session's events into what its thread shows."""

from dataclasses import dataclass
from typing import TypedDict

from pydantic import BaseModel

from bot.slack.outbound import parcels
from bot.slack.outbound.parcels import Content, Post, Urgency
from bot.slack.views.cards import Card
from bot.slack.views.progress import Progress
from core.sessions.events import Diagram
from core.sessions.log import Entry
from storage.chat.threads import Thread
from storage.database import Transaction
from storage.work.sessions import Session


class Address(TypedDict):
    channel: str
    thread_ts: str


class Mark(BaseModel):
    seq: int
    emoji: str | None = None


class View(BaseModel):
    """What tellers remember between batches. Stored with the thread: add fields with defaults."""

    progress: Progress | None = None
    cards: dict[str, Card] = {}
    """By wait, those that are pending. With sub-agents there can be several."""
    requester: str | None = None
    heading: str | None = None
    """What the root says, where we post it ourselves."""
    owner: str | None = None
    tree: str | None = None
    """The key of the change as it was last saved."""
    checks_fail: bool = False
    tests_changed: bool = False
    """The last verdict asked about changed tests, and nobody has accepted them."""
    unposted_draft: str | None = None
    """The active run's last proved setup, whose card follows the answer."""
    caveats: list[str] = []
    diagrams: list[Diagram] = []
    marks: dict[str, Mark] = {}
    """By `ts`, the reaction on each message that has no answer yet."""
    spoke_at: int = 0
    """The last event that put a card or a result in the thread."""


@dataclass(frozen=True)
class Narration:
    tx: Transaction
    session: Session
    thread: Thread
    view: View
    native_status: bool
    public_url: str | None = None

    @property
    def address(self) -> Address:
        return {"channel": self.thread.channel, "thread_ts": self.thread.ts}

    def key_of(self, entry: Entry) -> str:
        return f"event/{self.session.id}/{entry.seq}"

    def post(
        self, key: str, content: Content, urgency: Urgency = Urgency.NEEDED, *, owed: bool = False
    ) -> None:
        """Posting under a key again edits that message."""
        post = Post(
            **self.address,
            content=content,
            owed_to=(self.view.requester or self.view.owner) if owed else None,
        )
        parcels.put(self.tx, key, post, urgency)
