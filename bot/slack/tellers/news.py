"""One-line news that everyone in the thread should have."""

from bot.slack.outbound.parcels import Content
from bot.slack.tellers.narration import Narration
from bot.slack.views import blocks, wording
from core.sessions import events
from core.sessions.log import Entry


def tell(narration: Narration, entry: Entry) -> None:
    match event := entry.event:
        case events.Noticed(passing=False) | events.CheckoutRebuilt():
            news = blocks.notice(event.text)
        case events.ChoiceChanged():
            news = blocks.notice(f"{event.actor.name} set this thread's {event.setting} to {event.value}.")
        case events.GrantChanged(change="widened"):
            allowed = f"allowed {wording.covered(event.grant)} in all of {narration.session.project}"
            news = Content(text=f"{wording.names([event.actor])} {allowed}.")
        case _:
            return
    narration.post(narration.key_of(entry), news)
