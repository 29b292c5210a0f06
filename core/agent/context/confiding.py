"""Around each model call: personal notes go in or stay out, and the reply is marked if it knew of any."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from core.agent.journal import Journal
from core.memory import privacy
from core.models.transcript import Reply, Request
from storage.projects import notes


async def in_confidence(
    journal: Journal, request: Request, ask: Callable[[Request], Awaitable[Reply]]
) -> Reply:
    asker = privacy.sole_asker(journal.session, journal.run, journal.history)
    reader = asker.id if asker else None
    screened = [privacy.screened(turn, reader) if isinstance(turn, Reply) else turn for turn in request.turns]
    turns, is_on = screened, any(tool.name == privacy.TOOL for tool in request.tools)
    if asker and is_on and any(map(privacy.is_recall, screened)):
        turns = privacy.filled_in(
            screened, await journal.database.read(lambda tx: notes.of_person(tx, asker.id))
        )
    reply = await ask(replace(request, turns=turns))
    # Its earlier reasoning may quote a note that has since been deleted or summarised away.
    knew = turns != screened or any(isinstance(turn, Reply) and turn.private_to for turn in turns)
    is_private = knew or any(map(privacy.saves_personal_note, reply.calls))
    return reply.model_copy(update={"private_to": reader}) if is_private else reply
