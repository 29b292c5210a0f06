"""A background chore that runs when woken, and now and then in case a wake-up was lost."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

import structlog

PAUSE_AFTER_FAILURE = 1.0

logger = structlog.get_logger()


class Pump:
    def __init__(self, chore: Callable[[], Awaitable[float | None]], every: float | None) -> None:
        """`chore` may return the seconds after which it wants to run again."""
        self._chore, self._every = chore, every
        self._woken = asyncio.Event()

    def wake(self, _key: object = None) -> None:
        self._woken.set()

    async def run(self) -> None:
        while True:
            self._woken.clear()
            try:
                wanted = await self._chore()
            except Exception:
                logger.exception("A background chore failed and will be tried again")
                await asyncio.sleep(PAUSE_AFTER_FAILURE)
                continue
            pause = min((each for each in (wanted, self._every) if each is not None), default=None)
            with suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await self._woken.wait()
