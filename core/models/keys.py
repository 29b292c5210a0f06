"""Several keys for one model. One serves until it is turned away, since caches belong to an account."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import structlog

from core.models.errors import KeyFailure, RateLimited

T = TypeVar("T")

logger = structlog.get_logger()


class Keyring:
    def __init__(self, size: int) -> None:
        self._size = size
        self._current = 0

    async def use(self, send: Callable[[int], Awaitable[T]]) -> T:
        """Tries each key at most once, by its position."""
        failures: list[KeyFailure | RateLimited] = []
        for position in [(self._current + step) % self._size for step in range(self._size)]:
            try:
                result = await send(position)
            except (KeyFailure, RateLimited) as failure:
                failures.append(failure)
                if self._size > 1:
                    logger.warning("A model's key was turned away", key=position + 1, cause=failure.cause)
            else:
                self._current = position
                return result
        # A key that is only busy is worth waiting for.
        busy = [failure for failure in failures if isinstance(failure, RateLimited)]
        raise min(busy, key=lambda failure: failure.retry_after or 0) if busy else failures[0]
