"""Each measure yields rows of the table."""

import asyncio
import subprocess
import time
from dataclasses import dataclass
from statistics import median

from tests.bench.contenders import CHANNELS, THREADS, commands, contender
from tests.bench.stocking import copy_session
from tests.e2e.world import COUNT
from tests.standins.model import call
from tests.support import commit_files, git

SAMPLES = 21
FEW_SAMPLES = 5
MODEL_SECONDS = 0.5
WAITING_RUNS = 10_000
# Long enough to take in the slowest of the service's regular chores.
IDLE_SECONDS = 60
FILES, FILES_IN_FOLDER = 5000, 50


@dataclass(frozen=True)
class Row:
    measure: str
    unit: str
    ours: float
    baseline: float | None = None
    most: float | None = None
    """Times the baseline if there is one, else in the unit."""

    @property
    def figure(self):
        return self.ours / self.baseline if self.baseline else self.ours


async def _both(measure):
    results = []
    for is_floor in (False, True):
        async with contender(is_floor=is_floor) as each:
            results.append(await measure(each))
    return zip(*results, strict=True)


async def _warm(bot):
    await bot.start()
    await bot.answer(*commands(1))
    await bot.rest()


async def _median_ms(bot, steps=(), samples=SAMPLES):
    seconds = []
    for _ in range(samples):
        seconds.append(await bot.answer(*steps))
        await bot.rest()
    return median(seconds) * 1000


async def latency():
    async def measure(bot):
        await _warm(bot)
        one, many = [await _median_ms(bot, commands(number), FEW_SAMPLES) for number in (1, 21)]
        return await _median_ms(bot), (many - one) / 20

    answer, step = await _both(measure)
    yield Row("Mention to answer, new thread", "ms", *answer, most=25)
    yield Row("Added by each shell step", "ms", *step, most=12)


async def burst():
    async def threads(bot):
        began = time.perf_counter()
        await asyncio.gather(
            *(bot.answer(*commands(3), channel=f"CTEAM{n % CHANNELS}") for n in range(THREADS))
        )
        return time.perf_counter() - began

    async def measure(bot):
        await _warm(bot)
        bot.world.model.delay = MODEL_SECONDS
        seconds = await threads(bot)
        await bot.rest()
        # Looking at memory takes time, so that has a round of its own.
        again, peak = asyncio.create_task(threads(bot)), 0
        while not again.done():
            peak = max(peak, await asyncio.to_thread(bot.megabytes))
            await asyncio.wait([again], timeout=0.1)
        await again
        return seconds, sum(bool(each.failure) for each in bot.world.slack.courier.deliveries), peak

    wall, late, peak = await _both(measure)
    yield Row(f"{THREADS} threads at once, wall time", "s", *wall, most=3)
    yield Row("The same, events acknowledged late", "", late[0], most=0)
    yield Row("The same, peak memory", "MB", peak[0], most=250)


async def start():
    async def measure(bot):
        await _warm(bot)
        megabytes, ready, answered = bot.megabytes(), [], []
        for _ in range(FEW_SAMPLES):
            await bot.stop()
            ready.append(await bot.start())
            answered.append(ready[-1] + await bot.answer())
        return megabytes, median(ready), median(answered)

    memory, ready, answered = await _both(measure)
    yield Row("Idle memory", "MB", *memory, most=5)
    yield Row("Start to ready", "s", *ready, most=5)
    yield Row("Start to first answer", "s", *answered)


async def waiting():
    async def idle(bot, seconds):
        await bot.stop()
        await bot.start()
        await bot.answer()
        await bot.rest()
        before = bot.cpu_seconds()
        await asyncio.sleep(seconds)
        return (bot.cpu_seconds() - before) / seconds * 100, bot.megabytes()

    async with contender(project={"mode": "ask"}) as bot:
        await bot.start()
        await bot.world.card(root := await bot.world.ask(COUNT))
        _, megabytes_with_one = await idle(bot, 5)
        await bot.stop()
        copy_session(bot.world, root, 2, WAITING_RUNS)
        assert bot.world.query("select count(*) from runs where status = 'waiting'") == [(WAITING_RUNS,)]
        share, megabytes = await idle(bot, IDLE_SECONDS)
        # The stand-in doesn't know the copies' threads.
        bot.world.slack.rejections.clear()
    yield Row(f"{WAITING_RUNS:,} waiting runs, of a core", "%", share, most=1)
    yield Row("The same, more memory", "MB", megabytes - megabytes_with_one, most=20)


async def stored():
    async with contender() as bot:
        await bot.start()
        await bot.world.finished(root := await bot.world.ask(call("read", path="rates.py"), "Read."))
        await bot.rest()
        latencies = []
        for first, last in ((2, 10_000), (10_001, 100_000)):
            await bot.stop()
            copy_session(bot.world, root, first, last, days_old=10)
            assert bot.world.query("select count(*) from sessions")[0][0] >= last
            await _warm(bot)
            latencies.append(await _median_ms(bot))
    yield Row("Answer with 100,000 stored sessions, against 10,000", "ms", *reversed(latencies), most=1.2)


async def checkout():
    async def until_first_result(bot):
        moments = [time.perf_counter()]

        def call_it(_request):
            moments.append(time.perf_counter())
            return call("bash", command="ls src | wc -l")

        def see_it(request):
            moments.append(time.perf_counter())
            assert request.tool_results[-1].startswith(str(FILES // FILES_IN_FOLDER))
            return "The answer."

        await bot.answer(call_it, see_it)
        await bot.rest()
        mentioned, called, seen = moments
        return seen - called, seen - mentioned

    def clone(origin, number):
        began = time.perf_counter()
        subprocess.run(
            ["git", "clone", "-q", "--shared", origin, origin.with_name(f"clone{number}")], check=True
        )
        return time.perf_counter() - began

    async with contender() as bot:
        origin = bot.world.repository
        commit_files(
            origin, {f"src/{n // FILES_IN_FOLDER}/{n}.py": f"VALUE_{n} = {n}\n" * 200 for n in range(FILES)}
        )
        git(origin, "gc", "--quiet")
        await _warm(bot)
        ours = [await until_first_result(bot) for _ in range(FEW_SAMPLES)]
        clones = [clone(origin, number) for number in range(FEW_SAMPLES)]
    command, with_mention, cloning = (median(each) * 1000 for each in (*zip(*ours, strict=True), clones))
    yield Row(
        f"First command, {FILES:,} files, against `git clone --shared`", "ms", command, cloning, most=0.5
    )
    yield Row("The same, counted from the mention", "ms", with_mention, cloning)


MEASURES = {each.__name__: each for each in (latency, burst, start, waiting, stored, checkout)}
