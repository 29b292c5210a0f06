"""Reading the database from beside the service, whether or not it is running."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import sqlalchemy as sa

from storage.database import Database, DatabaseError
from storage.engine.migrate import require_current
from storage.errors import StorageError
from storage.work.tables import sessions


async def exists(url: str) -> bool:
    async with _opened(url) as database:
        return await _is_set_up(database)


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
    if database.is_shared:
        return await database.read(lambda tx: sa.inspect(tx.connection).has_table(sessions.name))
    # Connecting would create the file.
    return _is_file(database.url)


def _is_file(url: str) -> bool:
    return Path(sa.make_url(url).database or "").is_file()
