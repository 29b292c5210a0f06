"""Transactions as plain functions, run off the event loop."""

import asyncio
import sqlite3
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, TypeVar

import sqlalchemy as sa

from storage.errors import StorageError
from storage.migrate import migrate
from storage.tables import sessions

DatabaseError = sa.exc.DatabaseError
T = TypeVar("T")
READER_THREADS = 2
LOCK_WAIT_SECONDS = 30


class Topic(Enum):
    """What a transaction changed. A signal only saves time: every listener also polls."""

    JOBS = auto()
    LOG = auto()
    STOP = auto()
    INBOX = auto()
    OUTBOX = auto()
    ARTIFACTS = auto()
    WEBHOOKS = auto()


@dataclass
class Transaction:
    connection: sa.Connection
    now: float = field(default_factory=time.time)
    signals: set[tuple[Topic, str]] = field(default_factory=set)

    def signal(self, topic: Topic, key: str = "") -> None:
        """Tell the topic's listeners, if and when this commits."""
        self.signals.add((topic, key))

    def execute(self, statement: sa.Executable, /, **values: object) -> sa.CursorResult[Any]:
        return self.connection.execute(statement, values)

    def all(self, row_type: Callable[..., T], query: sa.Executable, /, **values: object) -> list[T]:
        result = self.execute(query, **values)
        names = list(result.keys())
        return [row_type(**dict(zip(names, row, strict=True))) for row in result.all()]

    def first(self, row_type: Callable[..., T], query: sa.Executable, /, **values: object) -> T | None:
        return next(iter(self.all(row_type, query, **values)), None)

    def one(self, row_type: Callable[..., T], query: sa.Executable, /, **values: object) -> T:
        if (row := self.first(row_type, query, **values)) is None:
            raise sa.exc.NoResultFound
        return row


class Database:
    def __init__(self, url: str) -> None:
        self.url = url
        self._engine = sa.create_engine(
            url, connect_args={"timeout": LOCK_WAIT_SECONDS}, hide_parameters=True
        )
        sa.event.listen(self._engine, "connect", _prepare_connection)
        self._writer = ThreadPoolExecutor(1, "database-writer")
        self._readers = ThreadPoolExecutor(READER_THREADS, "database-reader")
        self._listeners: dict[Topic, list[Callable[[str], None]]] = defaultdict(list)

    async def migrate(self) -> None:
        try:
            await self.write(lambda tx: migrate(tx.connection))
        except DatabaseError as error:
            raise StorageError(f"Can't open the database at {self._engine.url}: {error.orig}.") from None

    async def is_open(self) -> bool:
        try:
            await self.read(lambda tx: tx.execute(sa.select(sessions.c.id).limit(1)).all())
        except DatabaseError:
            return False
        return True

    async def write(self, work: Callable[[Transaction], T]) -> T:
        # IMMEDIATE takes the write lock up front, so nothing that `work` reads can change under it.
        return await self._submit(self._writer, "BEGIN IMMEDIATE", work)

    async def read(self, work: Callable[[Transaction], T]) -> T:
        return await self._submit(self._readers, "BEGIN", work)

    def listen(self, topic: Topic, listener: Callable[[str], None]) -> None:
        self._listeners[topic].append(listener)

    async def close(self) -> None:
        for pool in (self._writer, self._readers):
            await asyncio.to_thread(pool.shutdown)
        self._engine.dispose()

    async def _submit(self, pool: ThreadPoolExecutor, begin: str, work: Callable[[Transaction], T]) -> T:
        loop = asyncio.get_running_loop()

        def transact() -> T:
            with self._engine.begin() as connection:
                connection.exec_driver_sql(begin)
                tx = Transaction(connection)
                result = work(tx)
            # Sent from this thread, because the caller may have been cancelled since.
            for topic, key in tx.signals:
                for listener in self._listeners[topic]:
                    loop.call_soon_threadsafe(listener, key)
            return result

        return await loop.run_in_executor(pool, transact)


def _prepare_connection(connection: sqlite3.Connection, _record: object) -> None:
    connection.isolation_level = None
    connection.execute("PRAGMA journal_mode=WAL")
    # With less than FULL a power cut could lose a `started` row, and the effect would be replayed.
    connection.execute("PRAGMA synchronous=FULL")
    connection.execute("PRAGMA foreign_keys=ON")
