"""Lets a request wait for a session's next event."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from bot.api.problems import ProblemError
from storage.database import Database, Topic

POLL_SECONDS = 1
MOST_WATCHES = 100
"""For one token."""


@dataclass(frozen=True, eq=False)
class Watch:
    session_id: str
    changed: asyncio.Event = field(default_factory=asyncio.Event)

    async def pause(self, longest: float = POLL_SECONDS) -> None:
        """Until there may be news. Another node's, or a sub-agent's, comes with no signal."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self.changed.wait(), min(longest, POLL_SECONDS))
        self.changed.clear()


class Watches:
    def __init__(self, database: Database) -> None:
        self._open: set[Watch] = set()
        self._held: Counter[str] = Counter()
        database.listen(Topic.LOG, self._notify)

    @contextmanager
    def on(self, session_id: str, actor_id: str) -> Iterator[Watch]:
        if self._held[actor_id] >= MOST_WATCHES:
            detail = f"This token has {MOST_WATCHES} streams and waits open. Close some."
            raise ProblemError(429, detail, {"Retry-After": str(POLL_SECONDS)})
        self._open.add(watch := Watch(session_id))
        self._held[actor_id] += 1
        try:
            yield watch
        finally:
            self._open.remove(watch)
            self._held[actor_id] -= 1

    def _notify(self, session_id: str) -> None:
        for watch in self._open:
            if watch.session_id == session_id:
                watch.changed.set()
