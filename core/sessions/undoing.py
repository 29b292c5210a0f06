"""Which runs have changed a thread's files, and whether one may be undone or redone just now."""

from dataclasses import dataclass

from core.errors import Refused
from core.sessions import log
from core.sessions.events import Redone, RunEnded, Undone
from core.sessions.history import History, read_history
from storage.database import Transaction
from storage.work import runs, sessions

TOOLS = ("undo", "redo")


@dataclass(frozen=True)
class Move:
    """A run that changed the files or moved HEAD."""

    run_id: str
    ended_seq: int
    is_undo: bool


@dataclass(frozen=True)
class Moves:
    oldest_first: list[Move]
    key: str
    """Of the change that they have led to."""

    @property
    def last(self) -> Move | None:
        return self.oldest_first[-1] if self.oldest_first else None

    def is_built_on(self, run_id: str) -> bool:
        """Whether a later run stands on this one, so that an undo would take that back instead."""
        own = next((each.ended_seq for each in self.oldest_first if each.run_id == run_id), None)
        later = [each for each in self.oldest_first if own and each.ended_seq > own]
        return sum(-1 if each.is_undo else 1 for each in later) > 0


def settled_moves(tx: Transaction, session_id: str) -> Moves:
    """Refused while the files may still change: nobody can have seen what they will be by its turn."""
    session = sessions.lock(tx, session_id)
    if run := runs.active(tx, session_id):
        if not run.is_order:
            raise Refused(
                "A newer run is under way in this thread, so I left the files as they are. "
                "Wait for its result or type !stop, then ask again."
            )
        unfinished = log.direct_calls(tx, session_id, after=session.ordered_seq - 1).values()
        if any(each.call.name in TOOLS for each in unfinished):
            raise Refused("An undo or a redo has been asked for already. Wait for its result.")
    history, found = History(), []
    for entry in read_history(tx, session_id).entries:
        history.add(entry)
        if isinstance(ended := entry.event, RunEnded) and entry.run_id:
            is_undo = bool(history.all(Undone, entry.run_id))
            if is_undo or ended.changes or history.has_moved_in_run:
                found.append(Move(entry.run_id, entry.seq, is_undo))
    return Moves(found, history.change.key if history.change else "")


def standing_undos(history: History) -> dict[str, Undone]:
    """By their runs, oldest first: those that no redo has taken back."""
    redone = {each.undo_run for each in history.all(Redone)}
    return {
        str(entry.run_id): entry.event
        for entry in history.entries
        if isinstance(entry.event, Undone) and entry.run_id not in redone
    }
