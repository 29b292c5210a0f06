"""What the list of sessions shows of a search: the matching words, and a link to their place."""

from collections.abc import Sequence
from dataclasses import dataclass

from bot.chat.present.results import result_key
from bot.console.request import SignedInRequest
from core.search import queries, snippets
from core.search.snippets import Hit
from storage.work.sessions import Session

EVENTS_AFTER_A_HIT = 100
"""Half a page of the timeline."""


@dataclass(frozen=True)
class Results:
    typed: queries.Typed
    hits: dict[str, Hit]
    """By session."""
    is_behind: bool
    most_words: int = queries.MOST_WORDS

    def place_in(self, found: Session) -> str:
        """The path of the hit, from the id of the session that has it."""
        hit = self.hits[found.id]
        session, event = hit.where, hit.event
        if not event:
            return session.id
        anchors = {"message": f"e{event.seq}", "run_ended": result_key(event.run_id or "")}
        anchor = anchors.get(event.kind, f"event/{session.id}/{event.seq}")
        before = event.seq + EVENTS_AFTER_A_HIT
        page = f"?before={before}" if before <= session.last_seq else ""
        return f"{session.id}{page}#{anchor}"


async def results(
    request: SignedInRequest, typed: queries.Typed, found: Sequence[Session], *, is_behind: bool
) -> Results | None:
    if not request.field("q"):
        return None
    return Results(
        typed, await request.browse(lambda tx: snippets.hits_in(tx, found, typed.query)), is_behind
    )
