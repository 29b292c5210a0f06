"""What is particular to SQLite."""

import sqlite3
import time
from collections.abc import Collection

import sqlalchemy as sa

LOCK_WAIT_SECONDS = 30


class Sqlite:
    def __init__(self, url: sa.URL) -> None:
        self.engine = sa.create_engine(url, connect_args={"timeout": LOCK_WAIT_SECONDS}, hide_parameters=True)
        sa.event.listen(self.engine, "connect", _prepare_connection)

    def begin(self, connection: sa.Connection, *, writes: bool) -> float:
        # IMMEDIATE takes the write lock up front, so nothing that the transaction reads can change under it.
        connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")
        return time.time()

    def allow_pauses(self, connection: sa.Connection) -> None:
        """Nothing ends a slow transaction here."""

    def finish_write(
        self, connection: sa.Connection, now: float, signals: Collection[tuple[str, str]]
    ) -> None:
        """There is no other node to tell, and no reply to lose."""

    def is_outage(self, error: sa.exc.DBAPIError) -> bool:
        return False


def _prepare_connection(connection: sqlite3.Connection, _record: object) -> None:
    connection.isolation_level = None
    connection.execute("PRAGMA journal_mode=WAL")
    # With less than FULL a power cut could lose a `started` row, and the effect would be replayed.
    connection.execute("PRAGMA synchronous=FULL")
    connection.execute("PRAGMA foreign_keys=ON")
