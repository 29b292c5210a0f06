import asyncio
import threading

import pytest
import sqlalchemy as sa
from alembic.script import ScriptDirectory

from storage.chat import outbox
from storage.database import Database, Topic
from storage.engine.migrate import REVISIONS
from storage.errors import StorageError
from storage.files import artifacts
from storage.work import events, runs, sessions, tables
from tests.support import until


def new_session(tx):
    return sessions.create(tx, "shop", "UALICE", "A title")


def test_the_names_of_the_migrations_give_their_revisions_in_order():
    scripts = ScriptDirectory("storage/migrations")

    assert [each.revision for each in scripts.walk_revisions()][::-1] == REVISIONS


async def test_a_database_from_a_newer_release_is_refused(database):
    await database.write(lambda tx: tx.execute(sa.text("update alembic_version set version_num = '9999'")))

    with pytest.raises(StorageError, match="format 9999, which a newer Threadsmith wrote"):
        await database.migrate()


async def test_a_file_that_is_no_database_is_named(tmp_path):
    (tmp_path / "notes.db").write_text("not a database, but long enough to have a header")
    database = Database(f"sqlite:///{tmp_path / 'notes.db'}")

    with pytest.raises(StorageError, match=r"notes\.db: file is not a database"):
        await database.migrate()
    await database.close()


async def test_a_failed_transaction_leaves_no_row_and_no_signal(database):
    heard = []
    database.listen(Topic.LOG, heard.append)

    def fail(tx):
        events.append(tx, new_session(tx).id, None, "message", "{}")
        raise ValueError("no")

    with pytest.raises(ValueError, match="no"):
        await database.write(fail)
    kept = await database.write(new_session)
    await database.write(lambda tx: events.append(tx, kept.id, None, "message", "{}"))

    assert await until(lambda: heard) == [kept.id]
    assert await database.read(sessions.ids) == [kept.id]


async def test_concurrent_appends_are_numbered_without_gaps(database):
    session = await database.write(new_session)

    numbers = await asyncio.gather(
        *(database.write(lambda tx: events.append(tx, session.id, None, "k", "{}")) for _ in range(30))
    )

    assert sorted(numbers) == list(range(1, 31))


@pytest.mark.parametrize(
    ("tampering", "broken_at"),
    [
        ("select 1", None),
        ("update events set data = '{\"a\": 1}' where seq = 2", 2),
        ("update events set at = at + 1 where seq = 1", 1),
        ("delete from events where seq = 2", 2),
        ("delete from events where seq = 3", 3),
    ],
)
async def test_the_hash_chain_names_the_first_altered_event(database, tampering, broken_at):
    def tamper(tx):
        session_id = new_session(tx).id
        for _ in range(3):
            events.append(tx, session_id, None, "message", "{}")
        tx.execute(sa.text(tampering.replace(":", r"\:")))
        return events.first_broken_seq(
            sessions.get(tx, session_id).last_hash, events.after(tx, session_id, 0)
        )

    assert await database.write(tamper) == broken_at


async def test_a_nul_in_text_is_no_obstacle(database):
    def work(tx):
        outbox.put(tx, "key", "lane", 0, {"text": "a\0b"})
        return sessions.create(tx, "shop", "UALICE", "a\0b").title, outbox.get(tx, "key").payload

    title, payload = await database.write(work)

    assert (title[::2], payload) == ("ab", {"text": "a\0b"})


async def test_an_artifact_is_not_due_while_it_is_on_its_way_to_a_thread(database):
    def work(tx):
        fixed = {"origin": "o", "owner": "U", "name": "n", "size": 1, "sha256": "", "is_site": False}
        own = {"session_id": new_session(tx).id, "pages": {}, "expires_at": 1}
        for artifact_id in ("art_1", "art_2"):
            artifacts.create(tx, {"id": artifact_id, **fixed, **own})
        outbox.put(tx, "key", "lane", 0, {"blob": "art_1", "name": "a\0b"})
        return [each.id for each in artifacts.due(tx)]

    assert await database.write(work) == ["art_2"]


async def test_a_transaction_sees_its_own_changes_however_they_were_made(database):
    def work(tx):
        session = new_session(tx)
        run = runs.create(tx, session, [], 0)
        sessions.retitle(tx, session.id, "Another")
        retitled = sessions.get(tx, session.id).title
        tx.execute(sa.text("update sessions set title = 'A third'"))
        in_sql = sessions.get(tx, session.id).title
        runs.get(tx, run.id)
        tx.execute(tables.sessions.delete())
        return retitled, in_sql, sessions.find(tx, session.id), runs.find(tx, run.id)

    assert await database.write(work) == ("Another", "A third", None, None)


async def test_a_read_sees_what_is_committed_and_does_not_wait_for_a_write(database):
    session, has_written, may_commit = await database.write(new_session), threading.Event(), threading.Event()

    def retitle_slowly(tx):
        sessions.retitle(tx, session.id, "Another")
        has_written.set()
        may_commit.wait(10)

    writing = asyncio.create_task(database.write(retitle_slowly))
    await until(has_written.is_set)
    before = await database.read(lambda tx: sessions.get(tx, session.id))
    may_commit.set()
    await writing
    after = await database.read(lambda tx: sessions.get(tx, session.id))

    assert (before.title, after.title) == ("A title", "Another")
