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
    match event := entry.event:
        case events.WaitOpened():
            card = Card(opened=event, is_direct=narration.thread.channel.startswith("D"))
            view.cards[event.wait_id], view.spoke_at = card, entry.seq
            _attach_whole_preview(narration, event)
            narration.post(card_key(event.wait_id), cards.pending(card), owed=True)
        case events.VoteCast() if event.wait_id in view.cards:
            # Moved to the end: a grant follows its vote, and names no wait.
            card = view.cards[event.wait_id] = view.cards.pop(event.wait_id)
            card.voters.append(event.actor)
            narration.post(card_key(event.wait_id), cards.pending(card), owed=True)
        case events.GrantChanged(change="given") if view.cards:
            next(reversed(view.cards.values())).granted.append(event.grant)
        case events.WaitReminded() if event.wait_id in view.cards:
            narration.post(f"{card_key(event.wait_id)}/reminder", cards.reminder(view.cards[event.wait_id]))
        case events.WaitSettled() if event.wait_id in view.cards:
            narration.post(card_key(event.wait_id), cards.settled(view.cards.pop(event.wait_id), event))


def _attach_whole_preview(narration: Narration, opened: events.WaitOpened) -> None:
    if isinstance(need := opened.need, Approval) and approval.is_cut(need):
        whole = Upload(**narration.address, name=approval.file_name(need), text=approval.whole(need))
        parcels.put(narration.tx, f"{card_key(opened.wait_id)}/whole", whole)
