"""Listens for SIGHUP, and tells a wish to reload from a terminal that has closed."""

import asyncio
import os
import signal
from collections.abc import Callable
from contextlib import suppress

LOOK_SECONDS = 2


class Hangups:
    """Made before the service's slow imports, and never undone, so that no SIGHUP kills the process."""

    def __init__(self) -> None:
        # `nohup` asks us to outlive the terminal.
        self._ends_with_terminal = signal.getsignal(signal.SIGHUP) != signal.SIG_IGN and _has_terminal()
        self._is_pending = False
        self._wake: Callable[[], object] = lambda: None
        signal.signal(signal.SIGHUP, self._note)

    @property
    def terminal_has_closed(self) -> bool:
        return self._ends_with_terminal and not _has_terminal()

    async def next(self) -> None:
        """All that came since the last call count as one."""
        loop, woken, was_closed = asyncio.get_running_loop(), asyncio.Event(), False
        self._wake = lambda: loop.call_soon_threadsafe(woken.set)
        try:
            while not self._is_pending:
                # The terminal went with no signal, as after `disown`. A later one is somebody's own.
                self._ends_with_terminal &= not was_closed
                was_closed = self.terminal_has_closed
                with suppress(TimeoutError):
                    async with asyncio.timeout(LOOK_SECONDS if self._ends_with_terminal else None):
                        await woken.wait()
        finally:
            self._wake = lambda: None
        self._is_pending = False

    def _note(self, _number: int, _frame: object) -> None:
        self._is_pending = True
        self._wake()


def _has_terminal() -> bool:
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK))
    except OSError:
        return False
    return True
