"""A stored schedule in a few lines, for people and for the model."""

from core.schedules import history
from core.schedules.schedules import definition_of, label
from storage.automation.schedules import StoredSchedule
from storage.database import Transaction
from storage.visibility import Visibility


def summary(tx: Transaction, stored: StoredSchedule, seen: Visibility) -> str:
    definition = definition_of(stored)
    timing = definition.timing
    state = f"Next: {timing.time_in_words(stored.due_at)}." if stored.due_at else "No time left."
    if stored.paused:
        state = f"Paused: {stored.paused}."
    if last := history.last(tx, stored.id, seen):
        state += f" Last ({timing.time_in_words(last.stored.due_at)}): {last.in_words}"
    return (
        f"{label(stored)}: {definition.title}\n{timing.in_words()}, in {stored.project}, for "
        f"{definition.owner.name}\n{state}"
    )
