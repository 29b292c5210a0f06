"""The last step before a request is sent: personal notes go in, or stay out."""

from dataclasses import replace

from core.agent.journal import Journal
from core.memory import privacy
from core.models.transcript import Request
from core.sessions.note_events import NotesShown
from storage import notes


async def confided(journal: Journal, request: Request) -> Request:
    latest = journal.history.latest(NotesShown)
    if not (latest or any(map(privacy.is_recall, request.turns))):
        return request
    asker = privacy.sole_asker(journal.session, journal.run, journal.history)
    reader = asker.id if asker else None
    is_on = any(tool.name == privacy.TOOL for tool in request.tools)
    own = await journal.database.read(lambda tx: notes.of_person(tx, reader)) if reader and is_on else []
    screened = privacy.screened(request.turns, journal.history, reader)
    turns = privacy.filled_in(screened, own)
    was_shown = latest.of if latest else None
    # Its own earlier reasoning may quote a note that has since been deleted or summarised away.
    shown = reader if turns != screened or NotesShown(of=reader) in journal.history.all(NotesShown) else None
    if shown != was_shown:
        await journal.record(NotesShown(of=shown))
    return replace(request, turns=turns)
