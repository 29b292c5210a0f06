"""What earlier releases wrote is brought up to date, in a database or from a backup."""

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from storage.chat import defaults, inbox, outbox, threads
from storage.database import Database
from storage.derived.tables import FULL_TEXT_INDEX
from storage.engine.migrate import upgrade
from storage.projects import setups
from storage.schema import whole_schema
from storage.upkeep import dumps
from storage.work import sessions

ZEROS = dict.fromkeys(("ordered_seq", "epoch", "last_seq", "created_at", "active_at"), 0)
SESSION = {"project": "shop", "owner": "UALICE", "title": "", "private": True, "last_hash": "", **ZEROS}
THREAD = {"ts": "1.0", "cursor": 0, "view": {}, "talk": {}, "caught_up_ts": "1.0"}
MESSAGE = {"key": "old", "lane": "C1/1.0", "payload": {"text": "Hi"}, "status": "pending", "claims": 0}
RUN = {"project": "shop", "status": "done", "requesters": [], "is_order": False, "changes": [], "ended_at": 9}
RUN |= dict.fromkeys(("heard_seq", "claims", "steps", "seconds", "usd"), 0)
RUN |= dict.fromkeys(["stopped_by", "narrowing"])
VERDICTS = [("C1", "passed"), ("C1", "failed"), ("C1", None), ("D1", "unverified")]
ENDED = '{"text":"","verdict":"unverified","checks":{"verdict":"unverified","cause":"tests_changed"}}'
OLD_ROWS = {
    "sessions": [{"id": channel, **SESSION} for channel in ("C1", "D1")],
    "runs": [
        {"id": str(at), "session_id": session, "verdict": verdict, "created_at": at, **RUN}
        for at, (session, verdict) in enumerate(VERDICTS)
    ],
    "events": [{"session_id": "D1", "seq": 1, "at": 0, "kind": "run_ended", "data": ENDED, "hash": ""}],
    "slack_threads": [{"session_id": channel, "channel": channel, **THREAD} for channel in ("C1", "D1")],
    "slack_inbox": [{"ts": "1.0", "received_at": 0, **MESSAGE}],
    "slack_outbox": [{"urgency": 0, "version": 1, "due_since": 0, **MESSAGE}],
    "slack_defaults": [{"holder": "C1", "setting": "project", "value": "shop"}],
}


@pytest.fixture
async def empty(url):
    database = Database(url)
    yield database
    await database.close()


def as_first_released(tx):
    upgrade(tx.connection, "0001")
    for name, rows in OLD_ROWS.items():
        tx.connection.execute(sa.Table(name, sa.MetaData(), autoload_with=tx.connection).insert(), rows)


def from_a_backup(tx):
    dumps.load(tx, "0002", lambda table: OLD_ROWS.get(table, []))


@pytest.mark.parametrize("fill", [as_first_released, from_a_backup])
async def test_old_rows_are_kept_and_new_ones_can_be_added(empty, fill):
    await empty.write(fill)
    await empty.migrate()

    def check(tx):
        for command in ("make", "make all"):
            setups.accept(tx, "shop", {"setup": command}, "Ada", "gone")
        outbox.put(tx, "new", "C1/1.0", 0, {})

        declared = {"include_name": lambda name, *_: not (name or "").startswith(FULL_TEXT_INDEX)}
        context = MigrationContext.configure(tx.connection, opts=declared)
        assert compare_metadata(context, whole_schema()) == []
        assert sorted(sessions.ids(tx)) == ["C1", "D1"]
        assert [sessions.get(tx, each).standing for each in ("C1", "D1")] == ["failed", "tests_changed"]
        assert [threads.get(tx, each).is_direct for each in ("C1", "D1")] == [False, True]
        assert inbox.find(tx, "old").payload == outbox.get(tx, "old").payload == {"text": "Hi"}
        assert outbox.get(tx, "new").id > outbox.get(tx, "old").id
        assert defaults.of(tx, "C1").project == "shop"
        assert setups.find(tx, "shop").draft == {"setup": "make all"}

    await empty.write(check)


@pytest.mark.parametrize("url", ["postgres"], indirect=True)
async def test_constraints_and_sequences_are_renamed_with_their_tables(database):
    query = sa.text("select relname from pg_class union select conname from pg_constraint")

    names = await database.read(lambda tx: tx.execute(query).scalars().all())

    assert [name for name in names if "slack" in name] == []
    assert {"chat_outbox_id_seq", "chat_outbox_key_key", "chat_threads_session_id_fkey"} < set(names)
