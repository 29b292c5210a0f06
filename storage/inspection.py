"""Reading the database from beside the service, whether or not it is running."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import sqlalchemy as sa

from storage.database import Database, DatabaseError
from storage.errors import StorageError
from storage.migrate import require_current


def exists(url: str) -> bool:
    return Path(sa.make_url(url).database or "").is_file()


@asynccontextmanager
async def inspecting(url: str) -> AsyncIterator[Database]:
    if not exists(url):
        raise StorageError(f"There is no database at {url} yet. Check --config and server.data_dir.")
    database = Database(url)
    try:
        await database.read(lambda tx: require_current(tx.connection))
        yield database
    except DatabaseError as error:
        raise StorageError(f"Can't read the database at {url}: {error.orig}.") from None
    finally:
        await database.close()
