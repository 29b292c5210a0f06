"""Reading the database from beside the service, whether or not it is running."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import sqlalchemy as sa

from storage.automation.tables import schedules
from storage.database import Database, DatabaseError, Transaction
from storage.engine.migrate import require_current
from storage.errors import StorageError
from storage.projects.tables import notes
from storage.work.tables import sessions


async def exists(url: str) -> bool:
    async with _opened(url) as database:
        return await _is_set_up(database)


async def has_data(url: str) -> bool:
    """Anything that people have made, in the tables of any release."""

    def look(tx: Transaction) -> bool:
        made = (sessions.select(), notes.select(), schedules.select().where(schedules.c.name.is_(None)))
        return any(
            tx.execute(each.with_only_columns(each.selected_columns.id).limit(1)).first() for each in made
        )

    async with _opened(url) as database:
        return await _is_set_up(database) and await database.read(look)


async def refuse_pooler(url: str) -> None:
    """If it shares its connections to PostgreSQL between clients."""
    async with _opened(url) as database:
        if await database.shares_connections():
            raise StorageError(
                f"{database.place} is a pooler in transaction or statement mode, which loses the signals "
                "between nodes and mixes up prepared statements. Point database.url at PostgreSQL itself, "
                "or at a pool in session mode."
            )


@asynccontextmanager
async def inspecting(url: str) -> AsyncIterator[Database]:
    async with _opened(url) as database:
        if not await _is_set_up(database):
            setting = "database.url" if database.is_shared else "server.data_dir"
            raise StorageError(f"There is no database at {database.place} yet. Check --config and {setting}.")
        await database.read(lambda tx: require_current(tx.connection))
        yield database


@asynccontextmanager
async def _opened(url: str) -> AsyncIterator[Database]:
    database = Database(url)
    try:
        yield database
    except DatabaseError as error:
        raise database.failure("read", error) from None
    finally:
        await database.close()


async def _is_set_up(database: Database) -> bool:
    # Connecting would create the file.
    if not (database.is_shared or _is_file(database.url)):
        return False
    return await database.read(lambda tx: sa.inspect(tx.connection).has_table(sessions.name))


def _is_file(url: str) -> bool:
    return Path(sa.make_url(url).database or "").is_file()
