"""Settings of the interpreter that suit a long-lived service with a database thread."""

import asyncio
import gc
import os
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

# The database thread lets go of the interpreter at each statement. By default it then waits 5 ms for it.
SWITCH_SECONDS = 0.0005
ALLOCATIONS_PER_COLLECTION = 20_000
HEAD_START_SECONDS = 0.1
_UNAVAILABLE: Any = None


@contextmanager
def importing() -> Iterator[None]:
    """Modules leave no garbage, so the collector need not walk them, now or later."""
    gc.disable()
    # structlog imports Rich if it can, for tracebacks that we don't draw.
    sys.modules.setdefault("rich", _UNAVAILABLE)
    try:
        yield
    finally:
        if sys.modules["rich"] is _UNAVAILABLE:
            del sys.modules["rich"]
        gc.freeze()
        gc.enable()


async def a_moment_later(chore: Callable[[], Awaitable[None]]) -> None:
    """For a chore that begins with imports. They hold the interpreter, so the others get to connect first."""
    await asyncio.sleep(HEAD_START_SECONDS)
    await chore()


async def import_while_serving(load: Callable[[], Awaitable[None]]) -> None:
    await a_moment_later(load)
    # One walk now spares some run a pause of a tenth of a second.
    gc.collect()
    gc.freeze()


def tune() -> None:
    sys.setswitchinterval(SWITCH_SECONDS)
    gc.set_threshold(ALLOCATIONS_PER_COLLECTION)
    # Later versions do this by themselves. Otherwise each child process gets a thread.
    if sys.version_info < (3, 12) and sys.platform == "linux":
        with suppress(OSError, AttributeError):
            os.close(os.pidfd_open(os.getpid()))
            asyncio.set_child_watcher(asyncio.PidfdChildWatcher())
