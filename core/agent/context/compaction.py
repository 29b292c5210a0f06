"""Keeps the conversation within its room: cuts huge input, then masks old output, then summarises.

Each is done seldom and in bulk, because every change to earlier turns spoils the provider's cache.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from core.agent.context.clipping import clipped
from core.agent.context.context import Context, shortened
from core.agent.context.recap import RECAP_SHARE, Recapper
from core.agent.context.window import passage_size, size, size_of
from core.agent.journal import Journal
from core.sessions.events import Event, Noticed, Passage, Shortened
from core.tools.delegate import NAME as DELEGATE

# Shares of the room.
FRESH_SHARE = 0.4
RECENT_SHARE = 0.25
MASKED_SHARE = 0.5
"""If the older part is still larger than this, masking would buy only a few steps."""
MASK = "[Old output, left out to save room.]"
SUMMARISING = "Summarising the conversation so far, to make room."


@dataclass(frozen=True)
class Compactor:
    journal: Journal
    context: Context
    recapper: Recapper

    async def fit(self, room: int) -> None:
        await self._clip(room)
        if size_of(self.context.passages) > room and not await self._mask(room):
            await self._summarise(room)
            # Messages may have come in meanwhile.
            await self._clip(room)

    async def _clip(self, room: int) -> None:
        if texts := await clipped(self.context.fresh, int(room * FRESH_SHARE), self.recapper.workspace):
            await self._record(Shortened(texts=texts, masked=False))

    async def _mask(self, room: int) -> bool:
        older, recent = split(self.context, room)
        texts = masks(older)
        left = size_of(shortened(each, texts) for each in older)
        if is_enough := left <= min(room * MASKED_SHARE, room - size_of(recent)):
            await self._record(Shortened(texts=texts, masked=True))
        return is_enough

    async def _summarise(self, room: int) -> None:
        await self._record(Noticed(text=SUMMARISING, passing=True))
        events, summary = await self.recapper.compact(self.context, self._to_drop(room), room)
        await self.journal.record(*events, also=[partial(summary.charge, run_id=self.journal.run.id)])
        self.context.follow(self.journal.history.entries)

    def _to_drop(self, room: int) -> Sequence[Passage]:
        """The least that will do: the older part, the latest step too, or even what is still unread."""
        passages, left = self.context.passages, room * (1 - RECAP_SHARE)
        for dropped in (split(self.context, room)[0], all_but_unread(self.context)):
            if dropped and size_of(passages[len(dropped) :]) <= left:
                return dropped
        return passages

    async def _record(self, event: Event) -> None:
        await self.journal.record(event)
        self.context.follow(self.journal.history.entries)


def split(context: Context, room: int) -> tuple[list[Passage], list[Passage]]:
    """The older part and the recent one, which begins with a reply and holds at least the latest."""
    passages, start, recent = context.passages, 0, 0
    for position in reversed(range(len(passages))):
        recent += passage_size(passages[position])
        if start and recent > room * RECENT_SHARE:
            break
        if passages[position].reply:
            start = position
    return passages[:start], passages[start:]


def all_but_unread(context: Context) -> list[Passage]:
    return [*context.answered, *(each for each in context.fresh if each.call)]


def masks(passages: Sequence[Passage]) -> dict[str, str]:
    return {each.key: MASK for each in passages if _is_maskable(each)}


def _is_maskable(passage: Passage) -> bool:
    """Only what can be had again. A sub-agent's report can't, so it waits for a summary."""
    is_output = passage.call and passage.call.name != DELEGATE and not (passage.words or passage.skill)
    return bool(is_output and (passage.images or size(passage.text) > 2 * len(MASK)))
