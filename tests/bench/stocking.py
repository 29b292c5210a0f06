"""Fills a stopped service's database with copies of one real session."""

import sqlite3
from contextlib import closing

from core.search import indexer
from storage.database import Database
from storage.derived.tables import is_derived
from storage.schema import whole_schema


async def index_all(url):
    """Or the service would, while it is being measured."""
    database = Database(url)
    while await indexer.catch_up(database):
        pass
    await database.close()


async def copy_session(world, root, first, last, *, days_old=0):
    """Every row that names the session or its thread is copied, with each id made distinct."""
    session_id = world.session_id(root)
    owned = "select id from runs where session_id = ?1 union select id from waits where session_id = ?1"
    ids = [session_id, root.ts, *(each for (each,) in world.query(owned, session_id))]
    file = world.service.data / "threadsmith.db"
    with closing(sqlite3.connect(file)) as database, database:
        for table in whole_schema().sorted_tables:
            if is_derived(table.name):
                continue
            columns = [each for each in table.columns if each is not table.autoincrement_column]
            values = ", ".join(_copied(column, ids, days_old) for column in columns)
            naming = " or ".join(f"instr(\"{each.name}\", '{own}')" for each in columns for own in ids)
            database.execute(f"create temp table originals as select * from {table.name} where {naming}")
            database.execute(f"""
                with recursive copies(n) as
                    (select {first} union all select n + 1 from copies where n < {last})
                insert or ignore into {table.name} ({", ".join(f'"{each.name}"' for each in columns)})
                select {values} from copies cross join originals
            """)
            database.execute("drop table originals")
        database.execute("update sessions set is_stale = 1")
    await index_all(f"sqlite:///{file}")


def _copied(column, ids, days_old):
    value = f'"{column.name}"'
    if column.name in ("created_at", "active_at", "ended_at", "at"):
        return f"{value} - {days_old * 86400}"
    if str(column.type) in ("TEXT", "JSON"):
        for each in ids:
            # The number goes in the middle, so that no copy's id holds the original's.
            value = f"replace({value}, '{each}', '{each[:4]}' || printf('%06d', n) || '{each[4:]}')"
    return value
