from storage.chat import threads
from storage.visibility import Visibility
from storage.work import runs
from storage.work.runs import RunStatus
from tests.storage.test_database import new_session


async def test_only_running_runs_that_have_a_thread_are_counted(database):
    def work(tx):
        for ts, status in (("1", RunStatus.RUNNING), ("2", RunStatus.WAITING), (None, RunStatus.RUNNING)):
            session = new_session(tx)
            runs.update(tx, runs.create(tx, session, [], 0).id, status=status)
            if ts:
                threads.bind(tx, session.id, "general", ts, ts, is_direct=False)
        return threads.count_running(tx)

    assert await database.write(work) == 1


async def test_an_owner_sees_a_direct_thread_but_none_in_a_private_channel_that_they_left(database):
    alice = Visibility(
        "UALICE", ("shop",), (), everything=False, can_join_channels=True, configured=("shop",)
    )

    def sees(tx, channel, is_direct):
        session = new_session(tx)
        threads.bind(tx, session.id, channel, "1", "1", is_direct=is_direct)
        return alice.covers(tx, session.id)

    assert await database.write(lambda tx: sees(tx, "alice", is_direct=True))
    assert not await database.write(lambda tx: sees(tx, "Design", is_direct=False))
