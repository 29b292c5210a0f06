"""Posts a wait's card, and edits it as the wait is decided."""

from bot.slack.outbound import parcels
from bot.slack.outbound.parcels import Upload
from bot.slack.tellers.narration import Narration
from bot.slack.views import approval, cards
from bot.slack.views.cards import Card, card_key
from core.sessions import events
from core.sessions.log import Entry
from core.sessions.needs import Approval


def tell(narration: Narration, entry: Entry) -> None:
    view = narration.view
    if isinstance(entry.event, events.WaitOpened):
        view.card = Card(opened=entry.event, is_direct=narration.thread.channel.startswith("D"))
        view.spoke_at = entry.seq
        _attach_whole_preview(narration, entry.event)
    if not (card := view.card):
        return
    key = card_key(card.opened.wait_id)
    match event := entry.event:
        case events.WaitOpened():
            narration.post(key, cards.pending(card), owed=True)
        case events.VoteCast():
            card.voters.append(event.actor)
            narration.post(key, cards.pending(card), owed=True)
        case events.GrantChanged(change="given"):
            card.granted.append(event.grant)
        case events.WaitReminded():
            narration.post(f"{key}/reminder", cards.reminder(card))
        case events.WaitSettled():
            narration.post(key, cards.settled(card, event))
            view.card = None


def _attach_whole_preview(narration: Narration, opened: events.WaitOpened) -> None:
    if isinstance(need := opened.need, Approval) and approval.is_cut(need):
        whole = Upload(**narration.address, name=approval.file_name(need), text=approval.whole(need))
        parcels.put(narration.tx, f"{card_key(opened.wait_id)}/whole", whole)
