"""A queue has stalled only if it has old rows, none leaves, and the platform hasn't asked for the wait."""

import pytest
import sqlalchemy as sa

from bot.chat.stalls import Stalls
from core.sessions import log
from core.sessions.events import Noticed
from storage.chat import inbox, outbox
from storage.upkeep.measures import RATE_LIMITED
from tests.bot.chat.test_set_aside import in_a_thread

AGEING = {
    "inbox": "chat_inbox set received_at = received_at",
    "outbox": "chat_outbox set due_since = due_since",
    "follower": "events set at = at",
}


@pytest.fixture
async def stalled_after(database, monkeypatch):
    def fill(tx):
        log.append(tx, in_a_thread(tx), None, Noticed(text="News."))
        for key in "ab":
            inbox.add(tx, key, key, "1.0", {})
            outbox.put(tx, key, key, 0, {})

    async def stalled_after(queue, change=lambda _: None):
        await database.write(lambda tx: tx.execute(sa.text(f"update {AGEING[queue]} - 600")))
        assert all((await stalls.moving()).values())
        await database.write(change)
        return [name for name, moves in (await stalls.moving()).items() if not moves]

    monkeypatch.setattr("bot.chat.stalls.FRESH_SECONDS", 0)
    await database.write(fill)
    stalls = Stalls(database)
    return stalled_after


@pytest.mark.parametrize("queue", AGEING)
async def test_old_rows_that_stay(stalled_after, queue):
    assert await stalled_after(queue) == [queue]


@pytest.mark.parametrize("changes", [{"status": "done"}, {"error": RATE_LIMITED}])
async def test_an_outbox_that_is_only_slow(stalled_after, changes):
    assert await stalled_after("outbox", lambda tx: outbox.update(tx, "a", **changes)) == []
