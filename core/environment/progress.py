"""Tells people what a thread is waiting for, and for how long."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from core.errors import ThreadsmithError
from core.sandbox.processes import to_the_end, within
from core.text import in_minutes

FIRST_UPDATE_SECONDS = 10
LONGEST_UPDATE_SECONDS = 60

Progress = Callable[[str], Awaitable[None]]


@asynccontextmanager
async def showing_time(activity: str, show: Progress, began: float | None = None) -> AsyncIterator[None]:
    began, is_over = began or time.monotonic(), asyncio.Event()

    def line() -> str:
        seconds = int(time.monotonic() - began)
        return f"{activity} {in_minutes(seconds)} so far" if seconds > 1 else activity

    async def update() -> None:
        pause = FIRST_UPDATE_SECONDS
        while not await within(pause, is_over):
            await show(line())
            pause = min(pause + FIRST_UPDATE_SECONDS // 2, LONGEST_UPDATE_SECONDS)

    await show(line())
    updating = asyncio.create_task(update())
    try:
        yield
    except ThreadsmithError as error:
        is_over.set()
        await show(str(error).partition("\n")[0])
        raise
    finally:
        is_over.set()
        await to_the_end(updating)
    await show("")
