"""Writes to SQLite that are waiting at the same moment share a commit, and so one wait for the disk."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field
from typing import Any, TypeVar

import sqlalchemy as sa

from storage.engine.sqlite import Sqlite

T = TypeVar("T")
LARGEST_GROUP = 32


@dataclass
class _Write:
    work: Callable[[sa.Connection], Any]
    future: Future[Any] = field(default_factory=Future)
    result: Any = None
    error: BaseException | None = None

    def attempt(self, connection: sa.Connection) -> None:
        """If it fails, it takes back only its own changes."""
        connection.exec_driver_sql("SAVEPOINT write")
        try:
            self.result = self.work(connection)
        except BaseException as error:
            # On some errors, such as a full disk, SQLite may take back the whole transaction.
            if not connection.connection.in_transaction:
                raise
            connection.exec_driver_sql("ROLLBACK TO write")
            self.error = error


class GroupCommit:
    def __init__(self, sqlite: Sqlite, writer: Executor) -> None:
        """`writer` has one thread."""
        self._sqlite, self._writer = sqlite, writer
        self._waiting: deque[_Write] = deque()

    def submit(self, work: Callable[[sa.Connection], T]) -> Future[T]:
        """The future ends only after the commit."""
        self._waiting.append(write := _Write(work))
        try:
            self._writer.submit(self._commit_waiting)
        except RuntimeError:
            # The writer is closing, and its last group may already hold this one.
            if write.future.cancel():
                raise
        return write.future

    def _commit_waiting(self) -> None:
        taken = [self._waiting.popleft() for _ in range(min(len(self._waiting), LARGEST_GROUP))]
        if not (group := [write for write in taken if write.future.set_running_or_notify_cancel()]):
            return
        try:
            self._commit(group)
        except BaseException as error:
            for write in group:
                write.error = error
        for write in group:
            if write.error is None:
                write.future.set_result(write.result)
            else:
                write.future.set_exception(write.error)

    def _commit(self, group: list[_Write]) -> None:
        with self._sqlite.engine.begin() as connection:
            self._sqlite.begin(connection, writes=True)
            for write in group:
                write.attempt(connection)
