"""A stored schedule in a few lines, for people and for the model."""

from core.schedules.schedules import definition_of
from storage.automation import schedules
from storage.automation.schedules import FiringOutcome, StoredSchedule
from storage.database import Transaction

_OUTCOMES = {
    FiringOutcome.STARTED: "under way",
    FiringOutcome.DONE: "done",
    FiringOutcome.SILENT: "nothing to report",
    FiringOutcome.FAILED: "failed",
    FiringOutcome.UNPOSTED: "it ran, but I couldn't post in its channel",
    FiringOutcome.STOPPED: "stopped",
    FiringOutcome.MISSED: "missed, as the service was down or its disk full",
    FiringOutcome.OVERLAPPED: "skipped, as the run before was still at work",
    FiringOutcome.REFUSED: "could not start",
}


def label(stored: StoredSchedule) -> str:
    return f"Schedule {stored.id}" + (f" ({stored.name})" if stored.name else "")


def summary(tx: Transaction, stored: StoredSchedule) -> str:
    definition = definition_of(stored)
    timing = definition.timing
    state = f"Next: {timing.time_in_words(stored.due_at)}" if stored.due_at else "No time left"
    if stored.paused:
        state = f"Paused: {stored.paused}"
    if last := schedules.last_firing(tx, stored.id):
        state += f". Last: {_OUTCOMES[FiringOutcome(last.outcome)]} ({timing.time_in_words(last.due_at)})"
    return (
        f"{label(stored)}: {definition.title}\n{timing.in_words()}, in {stored.project}, for "
        f"{definition.owner.name}\n{state}."
    )
