"""Personal notes in the log, which never holds what a search found. Stored: rename nothing."""

from typing import Literal

from pydantic import BaseModel


class NotesShown(BaseModel, frozen=True):
    """From here on the model's requests hold this person's notes, or with None nobody's."""

    kind: Literal["notes_shown"] = "notes_shown"
    of: str | None
