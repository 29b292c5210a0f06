"""A rebuilt checkout counts once the log says what was lost. After a crash before that, it is redone."""

from contextlib import suppress
from dataclasses import dataclass

from core.sessions.events import CheckoutRebuilt
from core.sessions.history import History
from core.workspace.session_lock import SessionLock


@dataclass(frozen=True)
class RebuildMark:
    session_lock: SessionLock
    session_id: str
    history: History

    def discard_unannounced(self) -> None:
        """No work is lost: none starts before `finish`."""
        folders = self.session_lock.folders(self.session_id)
        with suppress(FileNotFoundError):
            if folders.rebuilding.read_text() == self._announced:
                self.session_lock.discard(folders.checkout)

    def begin(self) -> None:
        folders = self.session_lock.folders(self.session_id)
        if not folders.checkout.is_dir():
            folders.rebuilding.write_text(self._announced)

    def finish(self) -> None:
        self.session_lock.folders(self.session_id).rebuilding.unlink(missing_ok=True)

    @property
    def _announced(self) -> str:
        """A mark with an earlier count is from a crash just after the announcement."""
        return str(len(self.history.all(CheckoutRebuilt)))
