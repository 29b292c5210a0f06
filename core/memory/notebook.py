"""Saving, finding and deleting notes, and who may do which."""

import re
import unicodedata
from collections.abc import Sequence
from datetime import UTC, datetime

from core.errors import Refused
from core.policy.actors import Actor
from core.sessions.governance import Governance
from storage.database import Transaction
from storage.projects import notes
from storage.projects.notes import StoredNote

LONGEST_NOTE = 500
MOST_NOTES = 200
MOST_QUERY_WORDS = 30
LARGEST_ID = 2**31 - 1
# So that "deploying" finds "deploys".
STEM_LENGTH = 5


def tidy(text: str) -> str:
    """One line, so that no note can pass for several."""
    line = " ".join(text.replace("\0", " ").split())
    if not 0 < len(line) <= LONGEST_NOTE:
        raise Refused(f"A note has 1 to {LONGEST_NOTE} characters. Save one fact at a time.")
    return line


def is_new(tx: Transaction, project: str | None, author: Actor, text: str) -> bool:
    """Refuses a new note for which there is no room."""
    kept = notes.of_projects(tx, [project]) if project else notes.of_person(tx, [author.id])
    if any(_folded(each.text) == _folded(text) for each in kept):
        return False
    if len(kept) >= MOST_NOTES:
        raise Refused(f"There are {MOST_NOTES} such notes already. Delete one that is out of date first.")
    return True


def matching(candidates: Sequence[StoredNote], query: str) -> list[StoredNote]:
    """Best first: a word counts for more the fewer notes have it. With no words, all of them."""
    words = re.findall(r"\w+", _folded(query))[:MOST_QUERY_WORDS]
    texts = {each.id: _folded(each.text) for each in candidates}
    scores = dict.fromkeys(texts, 0.0 if words else 1.0)
    for pattern in map(_pattern, set(words)):
        holders = [note_id for note_id, text in texts.items() if pattern.search(text)]
        for note_id in holders:
            scores[note_id] += 1 / len(holders)
    return sorted((each for each in candidates if scores[each.id]), key=lambda each: -scores[each.id])


def line_of(note: StoredNote) -> str:
    by = f"{note.author_name}, " if note.project else ""
    return f"#{note.id} ({by}{datetime.fromtimestamp(note.created_at, UTC):%Y-%m-%d}) {note.text}"


def find(tx: Transaction, note_id: int) -> StoredNote | None:
    return notes.find(tx, note_id) if 0 < note_id <= LARGEST_ID else None


def delete(tx: Transaction, governance: Governance, actor: Actor, note_id: int) -> None:
    """To whoever may not see a note, it doesn't exist."""
    note = find(tx, note_id)
    is_theirs = note and (actor.admin or note.author in governance.identities.own_ids(actor))
    if not (note and (is_theirs or (note.project and governance.may_use(note.project, actor)))):
        raise Refused(f"There is no note {note_id} of yours or of your projects.")
    if note.project and not (is_theirs or governance.may_approve(note.project, actor)):
        raise Refused("Only its author, an approver or an admin can delete a project's note.")
    notes.delete(tx, note.id)


def _pattern(word: str) -> re.Pattern[str]:
    # Many scripts have no spaces, so there a word can begin anywhere.
    return re.compile(rf"(?<![a-z]){word[:STEM_LENGTH]}" if word.isascii() else word[:STEM_LENGTH])


def _folded(text: str) -> str:
    decomposed = unicodedata.normalize("NFKD", text.casefold().replace("’", "'"))
    return unicodedata.normalize("NFC", re.sub("[\u0300-\u036f]", "", decomposed))
