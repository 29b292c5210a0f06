"""Posts the card of a run's last proved setup under its answer, and says what became of it."""

from bot.slack.outbound.parcels import Content
from bot.slack.tellers.narration import Narration
from bot.slack.views import setup, wording
from core.policy.actors import Actor
from core.sessions.events import RunEnded, SetupAccepted, SetupDropped, SetupProved
from core.sessions.log import Entry
from core.sessions.verbs import setups


def tell(narration: Narration, entry: Entry) -> None:
    view = narration.view
    match event := entry.event:
        case SetupProved():
            view.unposted_draft = event.draft_id
        case RunEnded() if view.unposted_draft:
            _post_card(narration, view.unposted_draft, None)
        case SetupAccepted():
            _post_card(narration, event.draft_id, event.actor)
        case SetupDropped():
            news = (
                f"{wording.names([event.actor])} dropped the accepted setup of {narration.session.project}."
            )
            narration.post(narration.key_of(entry), Content(text=news))


def _post_card(narration: Narration, draft_id: str, accepted_by: Actor | None) -> None:
    session = narration.session
    draft = setups.proved(narration.tx, session.id, draft_id)
    card = setup.card(draft, session.project, session.id, is_private=session.private, by=accepted_by)
    narration.post(f"setup/{draft_id}", card, owed=not accepted_by)
    if narration.view.unposted_draft == draft_id:
        narration.view.unposted_draft = None
