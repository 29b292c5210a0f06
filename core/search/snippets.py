"""Where in a session a search matched, and the words around that place."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from core.screen.masking import mask
from core.search.indexer import TITLE, child_key, lines_of, said_in
from core.search.words import Word, humps_in, words_in
from storage.database import Transaction
from storage.derived import texts, upkeep
from storage.derived.texts import Phrase, Query
from storage.work import sessions, subagents
from storage.work.events import StoredEvent
from storage.work.sessions import Session

CHARACTERS_BEFORE, SNIPPET_CHARACTERS = 60, 220

Marked = list[tuple[str, bool]]
"""Text in pieces, each with whether it matched."""
_Span = tuple[int, int, Phrase]


@dataclass(frozen=True)
class Hit:
    title: Marked
    where: Session
    """The session itself, or one of its children."""
    event: StoredEvent | None
    """The latest of those that match the most. None if only a title or an id does."""
    snippet: Marked


def hits_in(tx: Transaction, found: Sequence[Session], query: Query) -> dict[str, Hit]:
    phrases = [each for either in query.wanted for each in either]
    stored = texts.words_of(tx, [each.id for each in found])
    return {each.id: _hit(tx, each, stored.get(each.id, ""), phrases) for each in found}


def _hit(tx: Transaction, session: Session, words: str, phrases: Sequence[Phrase]) -> Hit:
    title = _title(session, phrases)
    matches = (
        (seq != TITLE, score, not child, seq, child)
        for seq, child, line in lines_of(words)
        if (score := sum(each.needle in line for each in phrases))
    )
    *_, seq, child = max(matches, default=(False, 0, True, TITLE, ""))
    children = subagents.session_ids(tx, session.id) if child else ()
    where = next((sessions.find(tx, each) for each in children if child_key(each) == child), None) or session
    # From the log, so that nothing is shown which has just been erased there.
    for event in upkeep.searched_events(tx, where.id, seq + 1, 1):
        text = " ".join(said_in(event).split())
        if spans := _spans(text, phrases):
            return Hit(title, where, event, _around(text, spans))
    return Hit(title, where, None, _title(where, phrases) if where.parent_id else [])


def _title(session: Session, phrases: Sequence[Phrase]) -> Marked:
    title = mask(session.title)
    return _marked(title, _spans(title, phrases), 0, len(title))


def _spans(text: str, phrases: Sequence[Phrase]) -> list[_Span]:
    words = list(words_in(text))
    lists = (words, list(humps_in(text, words)))
    found = (span for each in lists for phrase in phrases for span in _places(each, phrase))
    return sorted(found, key=lambda span: span[:2])


def _places(words: Sequence[Word], phrase: Phrase) -> Iterator[_Span]:
    *first, last = phrase.words
    for at in range(len(first), len(words)):
        folded = words[at].folded
        ends_here = folded.startswith(last) if phrase.is_prefix else folded == last
        if ends_here and [each.folded for each in words[at - len(first) : at]] == first:
            yield words[at - len(first)].start, words[at].end, phrase


def _around(text: str, spans: Sequence[_Span]) -> Marked:
    def phrases_near(at: int) -> int:
        reach = spans[at][0] + SNIPPET_CHARACTERS - CHARACTERS_BEFORE
        return len({phrase.words for _, end, phrase in spans[at : at + 10] if end <= reach})

    first = spans[max(range(len(spans)), key=phrases_near)][0]
    start = max(0, first - CHARACTERS_BEFORE)
    if start and (gap := text.find(" ", start, first)) >= 0:
        start = gap + 1
    stop = start + SNIPPET_CHARACTERS
    if stop < len(text) and (gap := text.rfind(" ", stop - 20, stop)) >= 0:
        stop = gap
    before, after = [("… ", False)] * (start > 0), [(" …", False)] * (stop < len(text))
    return [*before, *_marked(text, spans, start, stop), *after]


def _marked(text: str, spans: Sequence[_Span], start: int, stop: int) -> Marked:
    pieces: Marked = []
    for begin, end, _ in spans:
        begin, end = max(begin, start), min(end, stop)
        if begin < end:
            pieces += [(text[start:begin], False), (text[begin:end], True)]
            start = end
    return [each for each in (*pieces, (text[start:stop], False)) if each[0]]
