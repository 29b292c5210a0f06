"""Turns a Stop into the cancellation of whatever the worker is awaiting."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class Stopped(Exception):
    """Someone stopped the run."""


class StopSignal:
    def __init__(self) -> None:
        self._given = False
        self._scope: asyncio.Timeout | None = None

    def give(self) -> None:
        if self._scope and not self._given:
            self._scope.reschedule(0)
        self._given = True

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
