"""Turns a session's events into what its thread should show."""

from dataclasses import dataclass
from typing import Literal, TypedDict

from pydantic import BaseModel

from bot.slack.outbound import parcels
from bot.slack.outbound.parcels import Content, NativeStatus, Post, Reaction, Upload, Urgency
from bot.slack.views import approval, blocks, cards, progress, result, wording
from bot.slack.views.cards import Card, card_key
from bot.slack.views.progress import Phase, Progress
from core.policy.actors import Standing
from core.sessions import events
from core.sessions.log import Entry
from core.sessions.needs import Approval
from storage.database import Transaction
from storage.runs import RunStatus
from storage.slack.threads import Thread

MOST_MARKED_MESSAGES = 5
WORKING_MARK, WAITING_MARK = "eyes", "raised_hand"
_ENDING_MARKS = {
    RunStatus.DONE: "white_check_mark",
    RunStatus.FAILED: "x",
    RunStatus.CANCELLED: "octagonal_sign",
}


class _Place(TypedDict):
    channel: str
    thread_ts: str


class View(BaseModel):
    """What the narrator remembers between batches of events. Stored with the thread."""

    progress: Progress | None = None
    card: Card | None = None
    requester: str | None = None
    caveats: list[str] = []
    marks: dict[str, str | None] = {}
    """The reaction on each message that the run is about."""
    unread: dict[str, int] = {}
    spoke_at: int = 0
    """The last event that put a card or a result in the thread."""


@dataclass
class Narrator:
    tx: Transaction
    thread: Thread
    project: str
    view: View
    native_status: bool

    def tell(self, entry: Entry) -> None:
        self._track_messages(entry)
        self._track_progress(entry)
        self._tell_cards(entry)
        self._tell_news(entry)

    def show_state(self) -> None:
        """Once for a batch: only the latest state is worth a call."""
        if current := self.view.progress:
            self._post(f"progress/{current.run_id}", progress.active(current), Urgency.PROGRESS)
            is_waiting = current.phase is Phase.WAITING
            self._mark(WAITING_MARK if is_waiting else WORKING_MARK)
            self._set_status("suspended" if is_waiting else "processing")

    def _track_messages(self, entry: Entry) -> None:
        view = self.view
        match event := entry.event:
            case events.MessageReceived():
                view.caveats += event.caveats
                if event.origin:
                    view.unread[event.origin] = entry.seq
                    view.marks.setdefault(event.origin, None)
            case events.RunOpened():
                view.requester = (
                    None if event.requester.standing is Standing.AUTOMATION else event.requester.id
                )
                view.marks = {ts: view.marks.get(ts) for ts in list(view.unread)[-MOST_MARKED_MESSAGES:]}
            case events.ModelReplied():
                view.unread = {ts: seq for ts, seq in view.unread.items() if seq > event.saw_seq}
            case events.OutputSaved(blob=None):
                view.caveats.append(
                    f"{event.name} is past the limit for attachments. It stays in the output folder."
                )

    def _track_progress(self, entry: Entry) -> None:
        if isinstance(entry.event, events.RunOpened) and entry.run_id:
            self.view.progress = Progress(run_id=entry.run_id, project=self.project)
        if not (current := self.view.progress):
            return
        match event := entry.event:
            case events.RunQueued():
                current.phase = Phase.QUEUED
            case events.RunAdmitted():
                current.phase = Phase.WORKING
            case events.WaitOpened():
                current.phase = Phase.WAITING
            case events.CallStarted() if event.intent.tool != "todo":
                current.calls = [*current.calls, blocks.one_line(event.title)][-progress.RECENT_CALLS :]
            case events.TodosChanged():
                current.todos = event.items
            case events.Noticed(passing=True):
                current.aside = event.text
            case events.ModelReplied():
                current.aside = ""
            case events.RunEnded():
                self._tell_ending(entry.seq, current, event)

    def _tell_ending(self, seq: int, current: Progress, event: events.RunEnded) -> None:
        view = self.view
        notified = None if self.thread.channel.startswith("D") else view.requester
        for number, content in enumerate(result.messages(event, view.caveats, notified)):
            self._post(f"result/{current.run_id}/{number}", content, owed=number == 0)
        last_word = Post(**self._place, content=progress.ended(current, event), only_as_edit=True)
        parcels.put(self.tx, f"progress/{current.run_id}", last_word, Urgency.SIGNAL)
        self._mark(_ENDING_MARKS[event.status])
        self._set_status("active")
        view.progress, view.caveats, view.spoke_at = None, [], seq

    def _tell_cards(self, entry: Entry) -> None:
        if isinstance(entry.event, events.WaitOpened):
            self.view.card, self.view.spoke_at = Card(opened=entry.event), entry.seq
            self._attach_whole_preview(entry.event)
        if not (card := self.view.card):
            return
        key = card_key(card.opened.wait_id)
        match event := entry.event:
            case events.WaitOpened():
                self._post(key, cards.pending(card), owed=True)
            case events.VoteCast():
                card.voters.append(event.actor)
                self._post(key, cards.pending(card), owed=True)
            case events.GrantChanged(change="given"):
                card.granted.append(event.grant)
            case events.WaitReminded():
                self._post(f"{key}/reminder", cards.reminder(card))
            case events.WaitSettled():
                self._post(key, cards.settled(card, event))
                self.view.card = None

    def _tell_news(self, entry: Entry) -> None:
        key = f"news/{self.thread.session_id}/{entry.seq}"
        match event := entry.event:
            case events.Noticed(passing=False) | events.CheckoutRebuilt():
                self._post(key, blocks.notice(event.text))
            case events.ChoiceChanged():
                self._post(
                    key,
                    blocks.notice(f"{event.actor.name} set this thread's {event.setting} to {event.value}."),
                )
            case events.GrantChanged(change="widened"):
                allowed = f"allowed {wording.covered(event.grant)} in all of {self.project}"
                self._post(key, Content(text=f"{wording.names([event.actor])} {allowed}."))
            case events.OutputSaved(blob=str(blob)):
                parcels.put(self.tx, key, Upload(**self._place, name=event.name.replace("/", "-"), blob=blob))

    def _attach_whole_preview(self, opened: events.WaitOpened) -> None:
        if isinstance(need := opened.need, Approval) and approval.is_cut(need):
            whole = Upload(**self._place, name=approval.file_name(need), text=approval.whole(need))
            parcels.put(self.tx, f"{card_key(opened.wait_id)}/whole", whole)

    def _mark(self, emoji: str) -> None:
        for ts, previous in self.view.marks.items():
            if previous != emoji:
                self._react(ts, emoji, shown=True)
                if previous:
                    self._react(ts, previous, shown=False)
                self.view.marks[ts] = emoji

    def _react(self, ts: str, emoji: str, *, shown: bool) -> None:
        reaction = Reaction(channel=self.thread.channel, ts=ts, emoji=emoji, shown=shown)
        parcels.put(self.tx, f"reaction/{self.thread.channel}/{ts}/{emoji}", reaction, Urgency.SIGNAL)

    def _set_status(self, status: Literal["processing", "suspended", "active"]) -> None:
        if self.native_status:
            parcels.put(
                self.tx,
                f"status/{self.thread.session_id}",
                NativeStatus(**self._place, status=status),
                Urgency.SIGNAL,
            )

    def _post(
        self, key: str, content: Content, urgency: Urgency = Urgency.NEEDED, *, owed: bool = False
    ) -> None:
        post = Post(**self._place, content=content, owed_to=self.view.requester if owed else None)
        parcels.put(self.tx, key, post, urgency)

    @property
    def _place(self) -> _Place:
        return {"channel": self.thread.channel, "thread_ts": self.thread.ts}
