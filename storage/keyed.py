"""The usual statements on a table with a key, built once: building one costs more than running it."""

from collections.abc import Callable, Mapping
from typing import Generic, TypeVar

import sqlalchemy as sa

from storage.database import Transaction

Row = TypeVar("Row")


class Keyed(Generic[Row]):
    def __init__(self, row_type: Callable[..., Row], key: sa.Column[str]) -> None:
        table, is_wanted = key.table, key == sa.bindparam("wanted")
        self._row_type, self._table, self._key_name = row_type, table, key.name
        self._insert = table.insert().returning(table)
        self._select = table.select().where(is_wanted)
        self._update = table.update().where(is_wanted)
        self._update_and_select = self._update.returning(table)

    def create(self, tx: Transaction, **values: object) -> Row:
        return self._note(tx, str(values[self._key_name]), tx.one(self._row_type, self._insert, **values))

    def get(self, tx: Transaction, key: str) -> Row:
        return self._known(tx, key) or self._note(tx, key, tx.one(self._row_type, self._select, wanted=key))

    def find(self, tx: Transaction, key: str) -> Row | None:
        try:
            return self.get(tx, key)
        except sa.exc.NoResultFound:
            return None

    def update(self, tx: Transaction, key: str, changes: Mapping[str, object]) -> None:
        tx.execute(self._update, wanted=key, **changes)

    def updated(self, tx: Transaction, key: str, changes: Mapping[str, object]) -> Row:
        return self._note(tx, key, tx.one(self._row_type, self._update_and_select, wanted=key, **changes))

    def _known(self, tx: Transaction, key: str) -> Row | None:
        return tx.known_rows[self._table].get(key)

    def _note(self, tx: Transaction, key: str, row: Row) -> Row:
        tx.known_rows[self._table][key] = row
        return row
