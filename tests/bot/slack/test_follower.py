from bot.background import Scheduler
from bot.slack.outbound.follower import Follower
from storage.database import Database


async def test_a_session_that_was_deleted_since_its_signal_is_passed_over(tmp_path):
    database = Database(f"sqlite:///{tmp_path / 'test.db'}")
    await database.migrate()
    follower = Follower(database, Scheduler(), me=None)
    follower._note("ses_deleted")
    try:
        next_due = await follower._follow_changed()
    finally:
        await database.close()

    assert next_due is None
