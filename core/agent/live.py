"""What a run is writing and printing at this moment, for whoever looks, from any node.

It is no event. It exists only in its worker's memory, and is worked out only when somebody asks.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial

from pydantic import BaseModel

from core.agent.journal import Journal
from core.config.secrets import Secrets
from core.models.drafts import likely_to_stay
from core.models.transcript import Draft
from core.sandbox.watching import Watches
from core.screen.masking import mask
from core.text import start_of
from core.unfinished import settled
from storage.database import Database, DatabaseError, Topic
from storage.ids import new_id

LONGEST_DRAFT = 20_000
MOST_COMMANDS = 4
FRESH_SECONDS = 0.15
"""However many people look, the work is done no more often than this."""
ANSWER_SECONDS = 1.5
PIECE_CHARACTERS = 1900
"""A notice holds 8,000 bytes, and a character takes up to four."""


class Printing(BaseModel, frozen=True):
    title: str
    call_id: str | None
    text: str


class Glimpse(BaseModel, frozen=True):
    """All of its text is redacted and masked."""

    epoch: int
    """Of the worker's claim. One that has been replaced may not know it yet."""
    seq: int
    """How far the worker's log reached."""
    draft: str
    private_to: str | None = None
    """The only one who may be shown the draft."""
    commands: tuple[Printing, ...]


@dataclass
class _Question:
    answered: asyncio.Future[Glimpse]
    pieces: list[str] = field(default_factory=list)


class LiveRuns:
    def __init__(self, database: Database, secrets: Secrets) -> None:
        self._database, self._secrets = database, secrets
        self._here: dict[str, tuple[Journal, Watches]] = {}
        self._recent: dict[str, asyncio.Task[Glimpse | None]] = {}
        self._questions: dict[str, _Question] = {}
        self._answering: set[asyncio.Task[None]] = set()
        database.listen(Topic.GLIMPSE_WANTED, self._hear_question)
        database.listen(Topic.GLIMPSE, self._hear_answer)

    @contextmanager
    def showing(self, journal: Journal) -> Iterator[None]:
        watches = Watches()
        self._here[journal.session_id] = journal, watches
        try:
            with watches.collecting():
                yield
        finally:
            del self._here[journal.session_id]

    async def look(self, session_id: str) -> Glimpse | None:
        """None if no worker has the session. The caller sees to it that the viewer may see it."""
        if not (looking := self._recent.get(session_id)):
            looking = self._recent[session_id] = asyncio.create_task(self._look(session_id))
            forget = partial(self._recent.pop, session_id)
            looking.add_done_callback(lambda _: asyncio.get_running_loop().call_later(FRESH_SECONDS, forget))
        return await asyncio.shield(looking)

    async def _look(self, session_id: str) -> Glimpse | None:
        if session_id not in self._here:
            return await self._ask_other_nodes(session_id) if self._database.is_shared else None
        journal, watches = self._here[session_id]
        seq, draft = journal.history.last_seq, journal.draft.copy()
        commands = [
            Printing(title=mask(each.title), call_id=each.call_id, text=await each.tail(self._secrets))
            for each in watches.running()[-MOST_COMMANDS:]
        ]
        text = await asyncio.to_thread(shown_of, draft, self._secrets) if draft.pieces else ""
        return Glimpse(
            epoch=journal.epoch, seq=seq, draft=text, private_to=draft.private_to, commands=tuple(commands)
        )

    async def _ask_other_nodes(self, session_id: str) -> Glimpse | None:
        name, question = new_id("look"), _Question(asyncio.get_running_loop().create_future())
        self._questions[name] = question
        try:
            await self._database.tell_others(Topic.GLIMPSE_WANTED, [f"{name} {session_id}"])
            return await asyncio.wait_for(question.answered, ANSWER_SECONDS)
        except (TimeoutError, DatabaseError):
            return None
        finally:
            del self._questions[name]

    def _hear_question(self, key: str) -> None:
        name, _, session_id = key.partition(" ")
        if session_id in self._here:
            self._answering.add(task := asyncio.create_task(self._answer(name, session_id)))
            task.add_done_callback(self._answering.discard)

    async def _answer(self, name: str, session_id: str) -> None:
        if not (glimpse := await self.look(session_id)):
            return
        whole = glimpse.model_dump_json()
        pieces = [whole[at : at + PIECE_CHARACTERS] for at in range(0, len(whole), PIECE_CHARACTERS)]
        with suppress(DatabaseError):
            keys = [f"{name} {len(pieces) - number} {piece}" for number, piece in enumerate(pieces, 1)]
            await self._database.tell_others(Topic.GLIMPSE, keys)

    def _hear_answer(self, key: str) -> None:
        name, to_come, piece = key.split(" ", 2)
        if (question := self._questions.get(name)) and not question.answered.done():
            question.pieces.append(piece)
            if to_come == "0":
                question.answered.set_result(Glimpse.model_validate_json("".join(question.pieces)))


def shown_of(draft: Draft, secrets: Secrets) -> str:
    text = settled(likely_to_stay(draft), secrets)
    if len(text) > LONGEST_DRAFT:
        text = f"{start_of(text, LONGEST_DRAFT)}\n\n… The rest shows when the reply is whole."
    return mask(text)
