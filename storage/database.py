"""Transactions as plain functions, run off the event loop. Writes are serial, on one node or many.

So a transaction only reads and writes rows. Work that grows with its input goes in `Database.browse`,
or, where a write needs its result, in `Transaction.outside`.
"""

import asyncio
import itertools
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

import sqlalchemy as sa

from storage.engine.migrate import migrate
from storage.engine.sqlite import Sqlite
from storage.engine.tables import RECEIPT_SECONDS, commit_receipts
from storage.errors import StorageError, is_disk_full
from storage.work.tables import sessions

if TYPE_CHECKING:
    from storage.engine.postgres import Postgres

DatabaseError = sa.exc.DatabaseError
T = TypeVar("T")
READER_THREADS = 2
BROWSER_THREADS = 4
MOST_BREAKS = 3
MOST_DETOURS = 200
PAUSE_SECONDS = 5
OUTAGE_SECONDS = 120
RETRY_SECONDS = 0.5
LEASE_TRUSTED_SECONDS = 0.5


class Topic(Enum):
    """What a transaction changed. A signal only saves time: every listener also polls."""

    NODES = auto()
    JOBS = auto()
    OWN_JOBS = auto()
    LOG = auto()
    NEWS = auto()
    """A log has more than the routine of a step, so people should see it at once."""
    STOP = auto()
    INBOX = auto()
    OUTBOX = auto()
    ARTIFACTS = auto()
    WEBHOOKS = auto()
    ERASURES = auto()
    FORGES = auto()
    GLIMPSE_WANTED = auto()
    GLIMPSE = auto()
    """These two change nothing: they ask for, and carry, what a run on another node is writing."""


class Unreachable(DatabaseError):
    """The database's server has been away for too long. A write may have committed all the same."""


class _CutOff(Unreachable):
    """It went away during a transaction, which `resumed` finishes."""

    def __init__(self, cause: BaseException, resumed: "Callable[[Transaction], Any]", in_work: bool) -> None:
        super().__init__(None, None, cause)
        self.resumed, self.in_work = resumed, in_work


class BreaksConnection(DatabaseError):
    """The server is there, but ends this transaction each time, as when it is too slow. Nothing committed."""


class _Detour(BaseException):
    """Rolls a transaction back, past any handler of errors, until `job` is done."""

    def __init__(self, key: Hashable, job: "Callable[[Database], Awaitable[object]]") -> None:
        self.key, self.job = key, job


class LeaseLost(asyncio.CancelledError):
    """Another node has the lease now. A cancellation, so that no task takes it for a failure to retry."""


@dataclass
class Transaction:
    connection: sa.Connection
    now: float
    """By the database's clock, which all nodes share."""
    writes: bool
    signals: set[tuple[Topic, str]] = field(default_factory=set)
    at_hand: Mapping[Hashable, object] = field(default_factory=dict)
    """By key, the results of `outside`."""

    def outside(self, key: Hashable, job: "Callable[[Database], Awaitable[T]]") -> T:
        """The result of `job`, for which this transaction is rolled back, and then run again from its start.

        `key` must be the same on that second run.
        """
        if key not in self.at_hand:
            raise _Detour(key, job)
        return cast(T, self.at_hand[key])

    def signal(self, topic: Topic, key: str = "") -> None:
        """Tell the topic's listeners on every node, if and when this commits."""
        self.signals.add((topic, key))

    def execute(self, statement: sa.Executable, /, **values: object) -> sa.CursorResult[Any]:
        """`values` are for the statement's `bindparam`s, and for the columns that it writes.

        Building a statement costs several times more than running it. Those that every message or step
        runs are built once, which saves over a tenth of the time from a mention to its answer.
        """
        return self.connection.execute(statement, values)

    def all(self, row_type: Callable[..., T], query: sa.Executable, /, **values: object) -> list[T]:
        return [row_type(**row._asdict()) for row in self.execute(query, **values).all()]

    def first(self, row_type: Callable[..., T], query: sa.Executable, /, **values: object) -> T | None:
        row = self.execute(query, **values).first()
        return None if row is None else row_type(**row._asdict())

    def one(self, row_type: Callable[..., T], query: sa.Executable, /, **values: object) -> T:
        return row_type(**self.execute(query, **values).one()._asdict())


@dataclass(frozen=True)
class _UnconfirmedWrite(Generic[T]):
    """A write whose commit got no reply."""

    work: Callable[[Transaction], T]
    attempt: Transaction
    receipt: str
    result: T

    def resolve(self, tx: Transaction) -> T:
        """`tx` has the write lock, so the attempt is over, one way or the other."""
        if tx.execute(commit_receipts.select().where(commit_receipts.c.id == self.receipt)).first():
            tx.signals |= self.attempt.signals
            return self.result
        if tx.now - self.attempt.now >= RECEIPT_SECONDS:
            raise Unreachable(None, None, TimeoutError("a commit got no reply, too long ago to look it up"))
        return self.work(tx)


@dataclass
class LeaseGuard:
    """Keeps a node that has lost a lease, perhaps while frozen, from writing as its holder."""

    holds: Callable[[Transaction], bool]
    checked_at: float = 0

    def run(self, work: Callable[[Transaction], T], tx: Transaction) -> T:
        asked_at = time.monotonic()
        if not self.holds(tx):
            raise LeaseLost
        self.checked_at = asked_at
        return work(tx)


LEASE_GUARD: ContextVar[LeaseGuard | None] = ContextVar("lease_guard", default=None)
"""Set for a task that runs under a lease. Each write checks the lease first."""


class Database:
    def __init__(self, url: str, pause_seconds: float = PAUSE_SECONDS) -> None:
        address = sa.make_url(url)
        self.place = address.render_as_string(hide_password=True)
        self.is_shared = address.get_backend_name() != "sqlite"
        """Other nodes may be using it."""
        self._server = _postgres(address, pause_seconds) if self.is_shared else Sqlite(address)
        self.url = self._server.engine.url.render_as_string(hide_password=False)
        self._writer = ThreadPoolExecutor(1, "database-writer")
        self._readers = ThreadPoolExecutor(READER_THREADS, "database-reader")
        self._browsers = ThreadPoolExecutor(BROWSER_THREADS, "database-browser")
        self._listeners: dict[Topic, list[Callable[[str], None]]] = defaultdict(list)
        self._remote_listeners: dict[str, list[Callable[[str], None]]] = defaultdict(list)
        self._outage_seconds = 0

    async def migrate(self) -> None:
        """Under the write lock, so of nodes that start together only the first finds anything to do."""

        def work(tx: Transaction) -> None:
            self._server.allow_pauses(tx.connection)
            migrate(tx.connection)

        try:
            await self.write(work)
        except DatabaseError as error:
            raise self.failure("open", error) from None

    def failure(self, verb: str, error: DatabaseError) -> StorageError:
        cause = " ".join(str(error.orig).partition("\n")[0].split()).rstrip(".")
        advice = " Check database.url, its password and the server." if self.is_shared else ""
        if is_disk_full(error):
            cause, advice = "its disk is full", " Make room there."
        return StorageError(f"Can't {verb} the database at {self.place}: {cause}.{advice}")

    async def is_open(self) -> bool:
        probe = sa.select(sessions.c.id).limit(1)
        try:
            await self._submit(lambda tx: tx.execute(probe).all(), self._readers, waits=False)
        except DatabaseError:
            return False
        return True

    async def shares_connections(self) -> bool:
        """Whether it is behind a pooler that passes one connection from client to client."""
        return not isinstance(self._server, Sqlite) and await self._server.shares_connections()

    def is_outage(self, error: BaseException) -> bool:
        """Whether any other transaction would have failed too, so that it is no fault of this one's rows."""
        is_down = isinstance(error, sa.exc.DBAPIError) and self._server.is_out_of_order(error)
        return is_down or isinstance(error, Unreachable)

    async def write(self, work: Callable[[Transaction], T], at_hand: Mapping[Hashable, object] = {}) -> T:
        """If the connection breaks and `work` turns out not to have committed, it is run again.

        `at_hand` has what the caller knows already of what `work` may ask `Transaction.outside` for.
        """
        if guard := LEASE_GUARD.get():
            work = partial(guard.run, work)
        return await self._submit(work, self._writer, at_hand)

    async def read(self, work: Callable[[Transaction], T]) -> T:
        """`work` sees the database as of one moment."""
        return await self._submit(work, self._readers)

    async def browse(self, work: Callable[[Transaction], T]) -> T:
        """For reading that parses or renders between its queries. No transaction is open meanwhile.

        So `work` keeps no `read` waiting, and each of its queries sees a moment of its own.
        """
        return await self._submit(work, self._browsers)

    async def confirm_lease(self) -> None:
        """For a task under a lease, just before an outside effect: its node may have been frozen."""
        if (guard := LEASE_GUARD.get()) and time.monotonic() - guard.checked_at > LEASE_TRUSTED_SECONDS:
            await self.read(partial(guard.run, lambda _: None))

    def listen(self, topic: Topic, listener: Callable[[str], None], *, only_here: bool = False) -> None:
        self._listeners[topic].append(listener)
        if not only_here:
            self._remote_listeners[topic.name].append(listener)

    async def tell_others(self, topic: Topic, keys: Sequence[str]) -> None:
        """With no write and no lock. The keys arrive together and in order, or never."""
        if not isinstance(server := self._server, Sqlite):
            signals = [(topic.name, key) for key in keys]
            await self._submit(lambda tx: server.notify(tx.connection, signals), self._browsers, waits=False)

    async def keep_in_touch(self) -> None:
        """While this runs, other nodes' signals arrive, and transactions wait for a server that is away."""
        if isinstance(self._server, Sqlite):
            return
        self._outage_seconds = OUTAGE_SECONDS
        try:
            await self._server.listen(self._on_remote_signal)
        finally:
            self._outage_seconds = 0

    async def close(self) -> None:
        for pool in (self._writer, self._readers, self._browsers):
            await asyncio.to_thread(pool.shutdown)
        self._server.engine.dispose()

    def _on_remote_signal(self, topic: str, key: str) -> None:
        for listener in self._remote_listeners.get(topic, ()):
            asyncio.get_running_loop().call_soon(listener, key)

    async def _submit(
        self,
        work: Callable[[Transaction], T],
        pool: ThreadPoolExecutor,
        at_hand: Mapping[Hashable, object] = {},
        *,
        waits: bool = True,
    ) -> T:
        loop, began = asyncio.get_running_loop(), time.monotonic()
        attempts, breaks = itertools.count(), itertools.count(1)
        while len(at_hand) <= MOST_DETOURS:
            try:
                outcome = await loop.run_in_executor(pool, self._transact, loop, work, pool, at_hand)
            except _CutOff as cut_off:
                work = cut_off.resumed
                if cut_off.in_work and next(breaks) >= MOST_BREAKS:
                    raise BreaksConnection(None, None, cut_off.orig or cut_off) from None
                # The first failure may be only a pooled connection from before a restart.
                if next(attempts):
                    if not waits or time.monotonic() - began >= self._outage_seconds:
                        raise
                    await asyncio.sleep(RETRY_SECONDS)
                continue
            if not isinstance(outcome, _Detour):
                return outcome
            at_hand = {**at_hand, outcome.key: await outcome.job(self)}
        raise StorageError("A transaction kept asking for work to be done outside it.")

    def _transact(
        self,
        loop: asyncio.AbstractEventLoop,
        work: Callable[[Transaction], T],
        pool: ThreadPoolExecutor,
        at_hand: Mapping[Hashable, object],
    ) -> T | _Detour:
        resumed, writes, has_begun = work, pool is self._writer, False
        server, browses = self._server, pool is self._browsers
        try:
            with (server.browsing_engine if browses else server.engine).begin() as connection:
                now = server.now(connection) if browses else server.begin(connection, writes=writes)
                tx, has_begun = Transaction(connection, now, writes, at_hand=at_hand), True
                result = work(tx)
                signals = [(topic.name, key) for topic, key in tx.signals]
                if writes and (receipt := server.finish_write(connection, tx.now, signals)):
                    resumed = _UnconfirmedWrite(work, tx, receipt, result).resolve
        except _Detour as detour:
            return detour
        except sa.exc.DBAPIError as error:
            if not server.is_outage(error, has_begun=has_begun):
                raise
            in_work = has_begun and error.connection_invalidated and resumed is work
            raise _CutOff(error.orig or error, resumed, in_work) from None
        self._announce(loop, tx.signals)
        return result

    def _announce(self, loop: asyncio.AbstractEventLoop, signals: set[tuple[Topic, str]]) -> None:
        """From the thread that committed, because the caller may have been cancelled since."""
        for topic, key in signals:
            for listener in self._listeners[topic]:
                loop.call_soon_threadsafe(listener, key)


def _postgres(address: sa.URL, pause_seconds: float) -> "Postgres":
    from storage.engine.postgres import Postgres

    return Postgres(address.set(drivername="postgresql+psycopg"), pause_seconds)
