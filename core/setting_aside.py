"""Counts the failures of rows, so that one that keeps failing is set aside and holds up no other."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable

import structlog
from cachetools import TTLCache

from storage.database import Database

MOST_FAILURES = 3
LONGEST_ATTEMPT_SECONDS = 300
# A server is often down in part, or for some of its calls, and for longer than a moment.
LONGEST_LONE_OUTAGE_SECONDS, FEWEST_LONE_FAILURES = 900, 10
MOST_REMEMBERED, REMEMBERED_SECONDS = 10_000, 3600

logger = structlog.get_logger()


class Attempts:
    """For rows that have no count of their own, and that each round of a background job meets again."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._failures: TTLCache[Hashable, int] = TTLCache(MOST_REMEMBERED, REMEMBERED_SECONDS)

    async def make(
        self,
        key: str,
        work: Callable[[], Awaitable[object]],
        set_aside: Callable[[], Awaitable[object]],
        seconds: float | None = LONGEST_ATTEMPT_SECONDS,
    ) -> bool:
        """False if it failed. Only an outage of the database is raised, and that counts against nobody."""
        failures = self._failures.get(key, 0)
        try:
            async with asyncio.timeout(seconds):
                await (set_aside() if failures >= MOST_FAILURES else work())
        except Exception as error:
            if self._database.is_outage(error):
                raise
            self._failures[key] = failures + 1
            logger.exception("A row failed, and is set aside if it keeps failing", key=key)
            return False
        if self._failures.pop(key, 0) >= MOST_FAILURES:
            logger.error("A row kept failing, and was set aside", key=key)
        return True


class LoneOutages:
    """Tells a server that is down from one that answers only a certain row as if it were."""

    def __init__(self) -> None:
        self._failing: TTLCache[str, tuple[float, float, int]] = TTLCache(MOST_REMEMBERED, REMEMBERED_SECONDS)
        """When each row's first and latest failures were, and how many followed another's success."""
        self._worked_at = 0.0

    def note_success(self, key: str) -> None:
        self._failing.pop(key, None)
        self._worked_at = time.monotonic()

    def is_own_fault(self, key: str) -> bool:
        """Notes a failure. True if the row has failed for long, and often just after another got through."""
        now = time.monotonic()
        first, latest, alone = self._failing.get(key, (now, now, 0))
        is_alone = self._worked_at > latest
        # The wait begins anew with the first that is alone: until then the server may have been down for all.
        self._failing[key] = (first if alone else now, now, alone + is_alone)
        return is_alone and alone >= FEWEST_LONE_FAILURES and now - first >= LONGEST_LONE_OUTAGE_SECONDS
