"""Every table's rows as plain values, and back. Jobs and derived rows are left out, and made anew."""

import math
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

import sqlalchemy as sa

from storage.cluster.tables import leases, nodes
from storage.database import Transaction
from storage.derived.tables import is_derived
from storage.engine.migrate import REVISIONS, migrate, revision_of, upgrade
from storage.engine.tables import commit_receipts
from storage.errors import StorageError
from storage.schema import whole_schema
from storage.work.tables import sessions

Row = dict[str, Any]
BATCH = 100
COUNTERS = "counters"
"""Dumped like a table: the last number that each table gave out, whose row may be gone."""
# Buttons and branches may bear numbers that were given out after the dump.
SKIPPED_NUMBERS = 1000
_OF_LIVE_PROCESSES = (nodes, leases, commit_receipts)


def revision(tx: Transaction) -> str:
    return str(revision_of(tx.connection))


def is_known(wanted: str) -> bool:
    return wanted in REVISIONS


def is_empty(tx: Transaction) -> bool:
    return not sa.inspect(tx.connection).has_table(sessions.name)


def dump(tx: Transaction) -> Iterator[tuple[str, Iterator[Row]]]:
    for table in whole_schema().sorted_tables:
        if table not in _OF_LIVE_PROCESSES and not is_derived(table.name):
            yield table.name, _rows(tx, table)
    yield COUNTERS, _counters(tx)


def load(tx: Transaction, at_revision: str, rows_of: Callable[[str], Iterable[Row]]) -> None:
    """Into an empty database, in the schema that the rows had. Then it is brought up to this release's."""
    upgrade(tx.connection, at_revision)
    (schema := sa.MetaData()).reflect(tx.connection, only=lambda name, _: not is_derived(name))
    counters = {row["table"]: row["last"] for row in rows_of(COUNTERS)}
    for table in schema.sorted_tables:
        _insert(tx, table, _recoded(table, rows_of(table.name), b64decode))
        _move_counter(tx, table, counters.get(table.name) or 0)
    migrate(tx.connection)
    tx.execute(sessions.update().where(~sessions.c.is_stale).values(is_stale=True))


def _rows(tx: Transaction, table: sa.Table) -> Iterator[Row]:
    parents_first = [key.parent.is_not(None) for key in table.foreign_keys if key.column.table is table]
    query = table.select().order_by(*parents_first).execution_options(yield_per=BATCH)
    return _recoded(table, tx.execute(query).mappings(), lambda content: b64encode(content).decode())


def _recoded(
    table: sa.Table, rows: Iterable[Mapping[Any, Any]], recode: Callable[[Any], Any]
) -> Iterator[Row]:
    binary = [column.name for column in table.columns if column.type.python_type is bytes]
    for row in rows:
        yield {**row, **{name: recode(row[name]) for name in binary if row[name] is not None}}


def _insert(tx: Transaction, table: sa.Table, rows: Iterator[Row]) -> None:
    documents = [column for column in table.columns if isinstance(column.type, sa.JSON)]
    for column in documents:
        column.type = sa.JSON(none_as_null=bool(column.nullable))
    while batch := list(islice(rows, BATCH)):
        for row in batch:
            row.update({each.name: _finite(row[each.name]) for each in documents if each.name in row})
        try:
            tx.connection.execute(table.insert(), batch)
        except sa.exc.DataError as error:
            cause = str(error.orig).partition("\n")[0]
            raise StorageError(
                f"This database can't hold a row of the table {table.name}: {cause}."
            ) from None


def _finite(document: Any) -> Any:
    """SQLite takes NaN and Infinity in JSON, and PostgreSQL doesn't."""
    match document:
        case float() if not math.isfinite(document):
            return None
        case dict():
            return {name: _finite(item) for name, item in document.items()}
        case list():
            return [_finite(item) for item in document]
    return document


def _counters(tx: Transaction) -> Iterator[Row]:
    for table in whole_schema().sorted_tables:
        if (column := _counted_column(table)) is None:
            continue
        query = "SELECT seq FROM sqlite_sequence WHERE name = :name"
        if tx.connection.dialect.name != "sqlite":
            query = f"SELECT pg_sequence_last_value(pg_get_serial_sequence(:name, '{column.name}')::regclass)"
        yield {"table": table.name, "last": tx.execute(sa.text(query), name=table.name).scalar()}


def _counted_column(table: sa.Table) -> sa.Column[int] | None:
    column = table.autoincrement_column
    return None if column is None or column.foreign_keys else column


def _move_counter(tx: Transaction, table: sa.Table, given_out: int) -> None:
    if (column := _counted_column(table)) is None:
        return
    last = max(given_out, tx.execute(sa.select(sa.func.max(column))).scalar() or 0) + SKIPPED_NUMBERS
    if tx.connection.dialect.name == "sqlite":
        # A table that never had a row has no counter yet.
        tx.execute(sa.text("DELETE FROM sqlite_sequence WHERE name = :name"), name=table.name)
        statement = sa.text("INSERT INTO sqlite_sequence (name, seq) VALUES (:name, :last)")
        tx.execute(statement, last=last, name=table.name)
    else:
        tx.execute(sa.select(sa.func.setval(sa.func.pg_get_serial_sequence(table.name, column.name), last)))
