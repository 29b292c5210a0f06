"""The two ways to end a worker early: a person's Stop, and the drain before a shutdown."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager


class Stopped(Exception):
    """Someone stopped the run."""


class Drain:
    """Lets a worker be ended between two calls, so that none is left with an unknown outcome."""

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


class StopSignal:
    """Turns a Stop into the cancellation of whatever the worker is awaiting."""

    def __init__(self) -> None:
        self.drain = Drain()
        self._given = self._deferred = False
        self._scope: asyncio.Timeout | None = None

    @property
    def is_given(self) -> bool:
        return self._given

    def give(self) -> None:
        self._given = True
        if self._scope and not (self._deferred or self._scope.expired()):
            self._scope.reschedule(0)

    def defer(self) -> None:
        """For an effect that can't be taken back, and so must be finished and recorded."""
        self._deferred = True

    def resume(self) -> None:
        self._deferred = False
        if self._given:
            self.give()

    @asynccontextmanager
    async def honoured(self) -> AsyncIterator[None]:
        """Outside this block a Stop interrupts nothing, so the run's files can still be saved."""
        if self._given:
            raise Stopped
        try:
            async with asyncio.timeout(None) as self._scope:
                yield
        except TimeoutError:
            if self._given:
                raise Stopped from None
            raise
        finally:
            self._scope = None
