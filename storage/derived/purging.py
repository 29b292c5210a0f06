"""Both full-text indexes keep the words of a deleted row, until all of the index has been written anew."""

from secrets import token_hex

import sqlalchemy as sa

from storage.database import Database, Transaction
from storage.derived.tables import FULL_TEXT_INDEX, search_purges, search_texts
from storage.derived.texts import MARK

AFTER_RETENTION_SECONDS = 86400
"""A large team has sessions that expire at every sweep, and each purge costs as much as all the index."""
PAGES_MERGED_AT_ONCE = 200
# In SQLite 3.40 each full merge adds a level of two bytes to the index, and the 2,000th corrupts it.
LARGEST_STRUCTURE = 2000
_GIN = f"{FULL_TEXT_INDEX}_gin"
_LEFT_BY_A_FAILURE = f"""
    SELECT indexrelid::regclass::text FROM pg_index
    WHERE indrelid = '{search_texts.name}'::regclass AND NOT indisvalid
    AND indexrelid::regclass::text ~ '{_GIN}_cc'
"""


def ask_for(tx: Transaction, after_seconds: float = 0) -> None:
    """Under a new id, so that a purge which is already under way doesn't count."""
    earlier = tx.execute(search_purges.delete().returning(search_purges.c.due_at)).scalars().all()
    tx.execute(search_purges.insert(), id=token_hex(8), due_at=min([tx.now + after_seconds, *earlier]))


async def purge(database: Database) -> None:
    """If one is due. Other writes go on meanwhile."""
    if not (asked := await database.read(_due)):
        return
    if database.is_shared:
        await database.browse(_reindex)
    else:
        await database.write(_begin_merge)
        while await database.write(lambda tx: _merge(tx, PAGES_MERGED_AT_ONCE)):
            pass
    await database.write(lambda tx: tx.execute(search_purges.delete().where(search_purges.c.id == asked)))


def _due(tx: Transaction) -> str | None:
    return tx.execute(sa.select(search_purges.c.id).where(search_purges.c.due_at <= tx.now)).scalar()


def _reindex(tx: Transaction) -> None:
    """Vacuum never takes a key out of a GIN index. The planner's statistics hold words too."""
    for name in tx.execute(sa.text(_LEFT_BY_A_FAILURE)).scalars().all():
        tx.execute(sa.text(f"DROP INDEX CONCURRENTLY IF EXISTS {name}"))
    tx.execute(sa.text(f"REINDEX INDEX CONCURRENTLY {_GIN}"))
    tx.execute(sa.text(f"ANALYZE {search_texts.name}"))


def _begin_merge(tx: Transaction) -> None:
    index = FULL_TEXT_INDEX
    structure = tx.execute(sa.text(f"SELECT length(block) FROM {index}_data WHERE id = 10")).scalar_one()
    if structure > LARGEST_STRUCTURE:
        tx.execute(sa.text(f"INSERT INTO {index} ({index}) VALUES ('rebuild')"))
        return
    # An index that is all in one piece wouldn't be merged, and might still hold such notes.
    tx.execute(sa.text(f"INSERT INTO {index} (rowid, words) VALUES (-1, '{MARK}')"))
    tx.execute(sa.text(f"INSERT INTO {index} ({index}, rowid, words) VALUES ('delete', -1, '{MARK}')"))
    _merge(tx, -PAGES_MERGED_AT_ONCE)


def _merge(tx: Transaction, pages: int) -> bool:
    """Returns whether there was anything to do."""
    changes = sa.select(sa.func.total_changes())
    before = tx.execute(changes).scalar_one()
    tx.execute(sa.text(f"INSERT INTO {FULL_TEXT_INDEX} ({FULL_TEXT_INDEX}, rank) VALUES ('merge', {pages})"))
    return bool(tx.execute(changes).scalar_one() - before >= 2)
