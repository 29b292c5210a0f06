"""Accepted setups, in a database that the first release made."""

from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from storage.database import Database
from storage.engine.migrate import upgrade
from storage.projects import setups
from storage.tables import metadata
from storage.work import sessions


async def test_a_released_database_keeps_its_rows_and_gains_the_table(url):
    database = Database(url)
    try:
        await database.write(lambda tx: upgrade(tx.connection, "0001"))
        session = await database.write(lambda tx: sessions.create(tx, "shop", "UALICE", "A title"))
        await database.migrate()
        for command in ("make", "make all"):
            await database.write(lambda tx, c=command: setups.accept(tx, "shop", {"setup": c}, "Ada", "gone"))

        assert await database.read(sessions.ids) == [session.id]
        assert (await database.read(lambda tx: setups.find(tx, "shop"))).draft == {"setup": "make all"}
        assert not await database.read(
            lambda tx: compare_metadata(MigrationContext.configure(tx.connection), metadata)
        )
    finally:
        await database.close()
