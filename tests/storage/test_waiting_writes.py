"""Writes that wait for the writer at the same time."""

import asyncio
import threading

import pytest
import sqlalchemy as sa

from storage.database import Topic
from storage.work import events, sessions
from tests.support import until

pytestmark = pytest.mark.parametrize("url", ["sqlite"], indirect=True)


def noting(title, then=lambda tx: None):
    def work(tx):
        session = sessions.create(tx, "shop", "UALICE", title)
        events.append(tx, session.id, None, "message", "{}")
        tx.signal(Topic.STOP, title)
        then(tx)
        return title

    return work


def refuse(_tx):
    raise ValueError("no")


async def together(database, *works, cancelling=None):
    """Holds the writer until all are waiting. Returns their outcomes, the stored titles and the signals."""
    is_held, may_go, heard = threading.Event(), threading.Event(), []
    database.listen(Topic.STOP, heard.append)
    holding = asyncio.create_task(database.write(lambda _: (is_held.set(), may_go.wait(10))))
    await until(is_held.is_set)
    writes = [asyncio.create_task(database.write(work)) for work in works]
    await asyncio.sleep(0)
    if cancelling is not None:
        writes[cancelling].cancel()
        await asyncio.wait([writes[cancelling]])
    may_go.set()
    _, *outcomes = await asyncio.gather(holding, *writes, return_exceptions=True)
    titles = await database.read(lambda tx: [each.title for each in sessions.recent(tx, ["UALICE"], 100)])
    return [each if isinstance(each, str) else type(each) for each in outcomes], sorted(titles), heard


async def test_a_write_that_fails_or_is_cancelled_takes_no_other_with_it(database):
    works = (noting("a"), noting("b", refuse), noting("c"), noting("d"))

    outcomes, titles, heard = await together(database, *works, cancelling=2)

    assert outcomes == ["a", ValueError, asyncio.CancelledError, "d"]
    assert titles == heard == ["a", "d"]


async def test_waiting_writes_keep_their_order(database):
    wanted = [f"{number:02}" for number in range(70)]

    assert await together(database, *map(noting, wanted)) == (wanted, wanted, wanted)


async def test_a_write_is_not_reported_as_stored_when_an_error_takes_the_whole_transaction_back(database):
    def undo_all(tx):
        """As a full disk may."""
        tx.execute(sa.text("insert or rollback into sessions select * from sessions"))

    outcomes, titles, heard = await together(database, noting("a"), noting("b", undo_all), noting("c"))

    assert outcomes == ["a", sa.exc.IntegrityError, "c"]
    assert titles == heard == ["a", "c"]


async def test_a_write_is_not_reported_as_stored_when_its_commit_fails(database):
    def break_a_key(tx):
        tx.execute(sa.text("pragma defer_foreign_keys = on"))
        sessions.create(tx, "shop", "UBOB", "An orphan", parent_id="ses_unknown")

    outcomes, titles, heard = await together(database, noting("a"), noting("b", break_a_key))

    assert (outcomes, titles, heard) == (["a", sa.exc.IntegrityError], ["a"], ["a"])
