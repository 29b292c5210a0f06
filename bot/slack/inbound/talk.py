"""Who is talking to whom in a thread, and so whether a reply without a mention is for the agent."""

from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import BaseModel

from bot.slack.inbound.deliveries import Message
from storage.database import Transaction
from storage.slack import threads


class Talk(BaseModel):
    """Stored with the thread."""

    muted: bool = False
    speakers: set[str] = set()
    """Those who have addressed the agent here."""
    asked: set[str] = set()
    """Those whom another person has mentioned, and who haven't answered yet."""
    chatting: set[str] = set()
    """Those whose next words would follow on from another person's."""
    chatting_since: int = 0
    """The thread's cursor at that time. A later card or result of the agent's ends the chat."""
    hinted: set[str] = set()
    told_ts: str = "0"
    """The agent has been given the thread up to here, and beyond that the messages in `taken`."""
    taken: set[str] = set()

    def is_answering_a_person(self, user: str, agent_spoke_at: int) -> bool:
        return user in self.asked or (user in self.chatting and agent_spoke_at <= self.chatting_since)

    def is_for_agent(self, message: Message, agent_spoke_at: int) -> bool:
        if message.addressed:
            return True
        is_in_conversation = message.user in self.speakers and not self.muted
        return (
            is_in_conversation
            and not message.others
            and not self.is_answering_a_person(message.user, agent_spoke_at)
        )

    def note_taken(self, message: Message) -> None:
        self.speakers.add(message.user)
        self.asked.discard(message.user)
        self.chatting.clear()
        self.taken.add(message.ts)

    def note_told(self, through_ts: str) -> None:
        self.told_ts = max(self.told_ts, through_ts)
        self.taken = {ts for ts in self.taken if ts > self.told_ts}

    def note_aside(self, message: Message, agent_spoke_at: int, cursor: int) -> None:
        was_answering = self.is_answering_a_person(message.user, agent_spoke_at)
        if agent_spoke_at > self.chatting_since:
            self.chatting.clear()
        self.asked = (self.asked | set(message.others)) - {message.user}
        if not message.others:
            self.chatting |= self.speakers - {message.user}
        if was_answering:
            self.chatting.add(message.user)
        self.chatting_since = cursor


@contextmanager
def editing_talk(tx: Transaction, session_id: str) -> Iterator[Talk]:
    talk = Talk.model_validate(threads.get(tx, session_id).talk)
    yield talk
    threads.update(tx, session_id, talk=talk.model_dump(mode="json"))
