import asyncio
from contextvars import ContextVar
from datetime import datetime, timedelta

from bot.background import BackgroundLoop, Scheduler, in_background

LEASE: ContextVar[str] = ContextVar("lease")


async def test_wakes_during_a_round_bring_one_more_round_after_it():
    steps = asyncio.Queue()

    async def job():
        steps.put_nowait("began")
        loop.wake()
        loop.wake()
        await asyncio.sleep(0)
        steps.put_nowait("ended")

    loop = BackgroundLoop(job)
    async with in_background([loop.run]):
        assert [await steps.get() for _ in range(4)] == ["began", "ended", "began", "ended"]


async def test_a_periodic_loop_goes_on_when_the_clock_is_set_back(monkeypatch):
    class EarlierClock(datetime):
        @classmethod
        def now(cls, zone=None):
            return datetime.now(zone) - timedelta(hours=1)

    rounds = asyncio.Queue()
    async with in_background([Scheduler().every(0.01, lambda: rounds.put("ran")).run]):
        await rounds.get()
        monkeypatch.setattr("apscheduler.schedulers.base.datetime", EarlierClock)
        async with asyncio.timeout(30):
            assert [await rounds.get() for _ in range(5)] == ["ran"] * 5


async def test_a_periodic_loop_runs_again_after_a_cancellation_in_its_new_context():
    seen = asyncio.Queue()

    async def job():
        seen.put_nowait(LEASE.get())

    loop = Scheduler().every(0.01, job)
    for lease in ("first", "second"):
        LEASE.set(lease)
        seen = asyncio.Queue()
        async with in_background([loop.run]):
            assert [await seen.get() for _ in range(3)] == [lease] * 3
