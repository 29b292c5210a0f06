"""One whole run of the suite, on one node or on two."""

import asyncio
import time
from collections import Counter
from contextlib import AsyncExitStack
from dataclasses import dataclass
from random import Random

from tests.chaos import evidence, judge, plan
from tests.chaos.cast import LEDGER, Cast
from tests.chaos.havoc import Havoc
from tests.e2e.hooking import OUTBOUND
from tests.e2e.world import open_world
from tests.minio import KEYS, running_minio
from tests.standins.sites import Site
from tests.support import commit_files

NEVER = "0 0 29 2 *"
STEPS_PER_SESSION = 6
MODEL_SECONDS = 0.1
# Slack tries for minutes, and a service that is killed again and again needs that long.
SLACK_RETRIES = (0.5, *[3] * 200)
DYING_SECONDS = 10


@dataclass
class Outcome:
    injected: Counter
    work: dict
    takeovers: list
    violations: dict
    seconds: float

    @property
    def holds(self):
        return not any(self.violations.values())


async def run_trial(folder, seed, size, nodes, report=lambda _: None):
    began, talks = time.monotonic(), plan.talks(Random(f"{seed} talks"), size)
    async with AsyncExitStack() as stack:
        counter, receiver = [await stack.enter_async_context(Site()) for _ in range(2)]
        world = await _set_up(stack, folder, size, nodes, talks, counter, receiver)
        cast, havoc = Cast(world, counter, Random(f"{seed} cast")), Havoc(world, Random(f"{seed} havoc"))
        await havoc.start(*world.nodes)
        havoc.upset_slack(Random(f"{seed} slack"))
        blows = plan.blows(Random(f"{seed} blows"), size, nodes)
        await _play(cast, havoc, talks, blows, size.patience, report)
        seen = await evidence.gather(cast, talks, counter, receiver)
        # The bound is a promise about the default lease.
        seen.takeovers = [] if size.lease else havoc.takeovers
        work = _work_done(cast, seen) | {"runs under way at a kill": havoc.runs_hit}
        await _wind_up(world, cast, seen)
    verdict = judge.judge(talks, seen)
    return Outcome(havoc.injected + cast.injected, work, havoc.takeovers, verdict, time.monotonic() - began)


async def _set_up(stack, folder, size, nodes, talks, counter, receiver):
    folder.mkdir(parents=True, exist_ok=True)
    project, tables = {"network": [counter.host]}, {}
    if nodes > 1:
        tables["artifacts"] = (await stack.enter_async_context(running_minio(folder / "minio"))).settings
        tables["database"] = {"lease": size.lease} if size.lease else {}
    firing = {"cron": NEVER, "project": "shop", "channel": "CGENERAL", "owner": "UALICE"}
    opening = open_world(
        folder,
        started=False,
        postgres=nodes > 1,
        variables=KEYS | {"OPS_SECRET": OUTBOUND},
        projects={"shop": project, "careful": project | {"mode": "ask"}},
        server={"public_url": receiver.url},
        schedules={
            each.name: firing | {"prompt": f"task {each.requests[0].tag};"}
            for each in talks
            if each.is_scheduled
        },
        **tables,
    )
    world = await stack.enter_async_context(opening)
    world.service.config["webhooks"] = [{"url": f"{receiver.url}/news", "secret_env": "OPS_SECRET"}]
    world.slack.retry_delays, world.model.delay = SLACK_RETRIES, MODEL_SECONDS
    commit_files(world.repository, {LEDGER: "Each command adds its line.\n"})
    for _ in range(nodes - 1):
        world.add_node()
    return world


async def _play(cast, havoc, talks, blows, patience, report):
    """Each blow comes after its share of the sessions has begun, so that all of them find work to hit."""
    for talk in talks:
        cast.script(talk)
    async with asyncio.TaskGroup() as tasks:
        playing = []
        for number, blow in enumerate(blows):
            share = talks[number :: len(blows)]
            playing += [tasks.create_task(cast.play(talk)) for talk in share]
            await havoc.lull(cast, playing, STEPS_PER_SESSION * len(talks) * 3 // (2 * len(blows)))
            report(f"{number + 1}/{len(blows)} {blow}; {sum(each.done() for each in playing)} sessions done")
            await havoc.strike(blow)
        await _come_to_rest(cast, playing, patience)
        for task in playing:
            task.cancel()


async def _come_to_rest(cast, playing, patience):
    """Slow is not stuck, so patience starts anew with each step that the model had not taken before."""
    reached, deadline = None, 0
    while not all(each.done() for each in playing) or await evidence.unfinished(cast.world):
        if reached != len(cast.steps_reached):
            reached, deadline = len(cast.steps_reached), time.monotonic() + patience
        if time.monotonic() > deadline:
            return
        await asyncio.sleep(0.2)


def _work_done(cast, seen):
    told = [result for results in seen.results.values() for result in results]
    posts = [post for thread in seen.threads.values() for post in thread]
    return {
        "sessions": len(seen.threads),
        "requests answered": len(seen.results),
        "schedules fired": seen.announcements.total(),
        "cards decided": len(cast.clicked),
        "commands counted": seen.executions.total(),
        "calls cut off": sum(judge.INTERRUPTED in result for result in told),
        "links published": sum("Revoke" in post.buttons for post in posts),
        "files attached": sum(len(post.files) for post in posts),
        "checkouts moved": sum("moved to another server" in post.text for post in posts),
    }


async def _wind_up(world, cast, seen):
    """Commands must be gone while the service is idle, and everything else once it has stopped."""
    seen.processes = await _survivors(cast.sleep)
    for node, code in zip(world.nodes, await asyncio.gather(*(n.stop() for n in world.nodes)), strict=True):
        seen.errors += [f"{node.folder.name} exited with {code}"] * (code != 0)
    seen.processes += await _survivors(cast.sleep, *(str(node.data) for node in world.nodes))
    seen.errors += evidence.errors(world)
    # These are the judge's now. The world would print the logs, and stop at the first complaint.
    world.model.rejected.clear()
    world.slack.rejections.clear()
    for node in world.nodes:
        node.log_file.rename(node.folder.with_suffix(".log"))


async def _survivors(*marks):
    deadline = time.monotonic() + DYING_SECONDS
    while (found := evidence.processes(*marks)) and time.monotonic() < deadline:
        await asyncio.sleep(0.2)
    return found
