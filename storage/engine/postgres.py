"""What is particular to PostgreSQL. One advisory lock makes writes serial, as they are on SQLite."""

import asyncio
from collections.abc import Callable, Collection
from contextlib import suppress
from secrets import token_hex
from typing import Any

import psycopg
import sqlalchemy as sa
import structlog

from storage.engine.tables import RECEIPT_SECONDS, commit_receipts

WRITE_LOCK = int.from_bytes(b"thrdsmth")
CHANNEL = "threadsmith"
LOCK_WAIT_SECONDS = 30
LONGEST_PAUSE_SECONDS = 60
RECONNECT_SECONDS = 1
# Without these, a connection to a server that vanished would hang for a quarter of an hour.
CONNECTING = {
    "application_name": "threadsmith",
    "client_encoding": "utf8",
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 2,
    "tcp_user_timeout": 10_000,
}
# Checking visibility row by row looks costly to the planner, and JIT would then compile for seconds.
_SESSION = f"""
    SET jit = off;
    SET lock_timeout = '{LOCK_WAIT_SECONDS}s';
    SET idle_in_transaction_session_timeout = '{LONGEST_PAUSE_SECONDS}s';
    SET default_transaction_isolation = 'read committed';
    SET extra_float_digits = 3;
"""
_NOW = "extract(epoch FROM clock_timestamp())::float8"
# The second limit is for a node that froze while the server was sending it rows.
_LIMIT_PAUSES = (
    "set_config('idle_in_transaction_session_timeout', %(pause)s, true), "
    "set_config('tcp_user_timeout', %(pause)s, true)"
)
_NOTIFY = f"SELECT pg_notify('{CHANNEL}', notice) FROM unnest(%(notices)s::text[]) AS notice"
# A write that changed nothing needs no receipt, and without one it needn't wait for the disk.
_FINISH_WRITE = f"""
    WITH receipt AS (
        INSERT INTO {commit_receipts.name} (id, at)
        SELECT %(receipt)s, %(now)s WHERE txid_current_if_assigned() IS NOT NULL
    )
    {_NOTIFY}
"""
_OUT_OF_ORDER = (psycopg.errors.DiskFull, psycopg.errors.IoError, psycopg.errors.ReadOnlySqlTransaction)

logger = structlog.get_logger()


class Postgres:
    def __init__(self, url: sa.URL, pause_seconds: float) -> None:
        """The server ends a write that pauses for `pause_seconds`, so a frozen node lets go of the lock."""
        self._options = {name: value for name, value in CONNECTING.items() if name not in url.query}
        self.engine = sa.create_engine(url, connect_args=self._options, hide_parameters=True)
        sa.event.listen(self.engine, "connect", _prepare_connection)
        sa.event.listen(self.engine, "before_cursor_execute", _without_nul, retval=True)
        self.browsing_engine = self.engine.execution_options(isolation_level="AUTOCOMMIT")
        self._pause_seconds = pause_seconds
        self._origin = token_hex(8)
        self._pruned_at = 0.0

    def begin(self, connection: sa.Connection, *, writes: bool) -> float:
        if not writes:
            connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            return self.now(connection)
        locking = f"SELECT {_NOW}, {_LIMIT_PAUSES} FROM pg_advisory_xact_lock({WRITE_LOCK})"
        return float(connection.exec_driver_sql(locking, _pause(self._pause_seconds)).scalar_one())

    def now(self, connection: sa.Connection) -> float:
        return float(connection.exec_driver_sql(f"SELECT {_NOW}").scalar_one())

    def allow_pauses(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql(f"SELECT {_LIMIT_PAUSES}", _pause(LONGEST_PAUSE_SECONDS))

    def finish_write(
        self, connection: sa.Connection, now: float, signals: Collection[tuple[str, str]]
    ) -> str:
        """Tells the other nodes, and returns the receipt that commits with it."""
        if now - self._pruned_at > RECEIPT_SECONDS / 10:
            self._pruned_at = now
            connection.execute(commit_receipts.delete().where(commit_receipts.c.at < now - RECEIPT_SECONDS))
        receipt, notices = token_hex(12), self._notices(signals)
        connection.exec_driver_sql(_FINISH_WRITE, {"receipt": receipt, "now": now, "notices": notices})
        return receipt

    def notify(self, connection: sa.Connection, signals: Collection[tuple[str, str]]) -> None:
        connection.exec_driver_sql(_NOTIFY, {"notices": self._notices(signals)})

    def _notices(self, signals: Collection[tuple[str, str]]) -> list[str]:
        return [f"{self._origin} {topic} {key}" for topic, key in signals]

    def is_outage(self, error: sa.exc.DBAPIError, *, has_begun: bool) -> bool:
        """Whether to wait, and run the transaction again."""
        cause = error.orig
        never_connected = isinstance(cause, psycopg.OperationalError) and cause.sqlstate is None
        waited_too_long = isinstance(cause, psycopg.errors.LockNotAvailable)
        # An operator's statement_timeout also ends the wait for the write lock.
        waited_too_long |= not has_begun and isinstance(cause, psycopg.errors.QueryCanceled)
        return error.connection_invalidated or never_connected or waited_too_long

    def is_out_of_order(self, error: sa.exc.DBAPIError) -> bool:
        return isinstance(error.orig, _OUT_OF_ORDER)

    async def shares_connections(self) -> bool:
        """Whether a client lacks a server process of its own. False too if the server can't be reached."""
        with suppress(psycopg.Error):
            async with await self._connect() as first:
                # A pooler makes up the process id that it gives a client.
                if (own := await _process_id(first)) == first.info.backend_pid:
                    return False
                async with await self._connect() as second:
                    # In this order, neither reusing the latest process nor taking them in turn can hide it.
                    again, other, last = [await _process_id(each) for each in (first, second, first)]
                    return not own == again == last != other
        return False

    async def _connect(self) -> psycopg.AsyncConnection:
        _, address = self.engine.dialect.create_connect_args(self.engine.url)
        options: dict[str, Any] = {**address, **self._options, "autocommit": True}
        return await psycopg.AsyncConnection.connect(**options)

    async def listen(self, hear: Callable[[str, str], None]) -> None:
        """Passes on the other processes' signals, until cancelled."""
        is_lost = False
        while True:
            try:
                async with await self._connect() as connection:
                    await connection.execute(f"LISTEN {CHANNEL}")
                    if is_lost:
                        logger.info("The database is back")
                    is_lost = False
                    await self._relay(connection, hear)
            except psycopg.Error as error:
                if not is_lost:
                    logger.warning("The database can't be reached", cause=str(error).partition("\n")[0])
                is_lost = True
            await asyncio.sleep(RECONNECT_SECONDS)

    async def _relay(self, connection: psycopg.AsyncConnection, hear: Callable[[str, str], None]) -> None:
        async for notice in connection.notifies():
            origin, _, signal = notice.payload.partition(" ")
            topic, _, key = signal.partition(" ")
            if origin != self._origin:
                hear(topic, key)


async def _process_id(connection: psycopg.AsyncConnection) -> object:
    ((found,),) = await (await connection.execute("SELECT pg_backend_pid()")).fetchall()
    return found


def _pause(seconds: float) -> dict[str, str]:
    return {"pause": str(round(seconds * 1000))}


def _prepare_connection(connection: psycopg.Connection, _record: object) -> None:
    connection.execute(_SESSION)
    connection.commit()


def _without_nul(
    _connection: object, _cursor: object, statement: str, parameters: Any, _context: object, _many: bool
) -> tuple[str, Any]:
    """PostgreSQL's text can't hold a NUL, which a title or a check's log may. JSON escapes its own."""
    return statement, _cleaned(parameters)


def _cleaned(value: Any) -> Any:
    match value:
        case str():
            return value.replace("\0", "\N{REPLACEMENT CHARACTER}")
        case dict():
            return {name: _cleaned(item) for name, item in value.items()}
        case list():
            return [_cleaned(item) for item in value]
    return value
