"""Turns a Stop into the cancellation of whatever the worker is awaiting."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from core.agent.draining import Drain


class Stopped(Exception):
    """Someone stopped the run."""


class StopSignal:
    def __init__(self) -> None:
        self.drain = Drain()
        self._given = self._deferred = False
        self._scope: asyncio.Timeout | None = None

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
