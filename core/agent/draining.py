"""Lets a worker be ended between two calls, so that none is left with an unknown outcome."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager


class Drain:
    def __init__(self) -> None:
        self.is_in_call = False
        self._end: Callable[[], object] | None = None

    def begin(self, end: Callable[[], object]) -> None:
        """`end` cancels the worker. Anything but a call, such as asking the model, can be done again."""
        self._end = end
        if not self.is_in_call:
            end()

    @asynccontextmanager
    async def calling(self) -> AsyncIterator[None]:
        """From before `started` is committed until the result is."""
        await self._end_if_begun()
        self.is_in_call = True
        try:
            yield
        finally:
            self.is_in_call = False
        await self._end_if_begun()

    async def _end_if_begun(self) -> None:
        if self._end:
            self._end()
            await asyncio.sleep(0)
