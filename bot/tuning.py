"""Settings of the interpreter that suit a long-lived service with a database thread."""

import asyncio
import gc
import os
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress

# The database thread lets go of the interpreter at each statement. By default it then waits 5 ms for it.
SWITCH_SECONDS = 0.0005
ALLOCATIONS_PER_COLLECTION = 20_000


@contextmanager
def importing() -> Iterator[None]:
    """Modules leave no garbage, so the collector need not walk them, now or later."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


async def settle_after(load: Callable[[], Awaitable[None]]) -> None:
    """For imports made while serving. One walk now spares some run a pause of a tenth of a second."""
    await load()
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
