"""Does the harm."""

import asyncio
import math
import signal
import time
from collections import Counter
from contextlib import suppress
from functools import partial

from tests.chaos.cast import LOOK_SECONDS, query
from tests.chaos.plan import Blow

SLACK_METHODS = (
    *("chat.postMessage", "chat.update", "chat.postEphemeral", "reactions.add", "reactions.remove"),
    *("conversations.replies", "conversations.history", "conversations.info", "users.info"),
    "conversations.members",
    *("files.getUploadURLExternal", "upload", "files.completeUploadExternal"),
)
SLACK_FAULTS = {429: "Slack 429s", 500: "Slack 5xx", 503: "Slack 5xx", "lost_reply": "Slack replies lost"}
SLACK_FAULT_RATE = 0.02
LONGEST_LULL_SECONDS = 90
LONGEST_TAKEOVER_SECONDS = 120
_RUNNING = "select id from runs where status = 'running'"
_RUNNING_ON = """
    select sessions.id, last_seq from sessions
    join placements on placements.session_id = sessions.id join runs on runs.session_id = sessions.id
    where status = 'running' and node_id = ?
"""


class Havoc:
    def __init__(self, world, random):
        self._world, self._random = world, random
        self.injected, self.runs_hit, self.takeovers = Counter(), 0, []
        self._start_seconds = 0

    async def start(self, *nodes):
        began = time.monotonic()
        await asyncio.gather(*(node.start() for node in nodes))
        self._start_seconds = time.monotonic() - began

    def upset_slack(self, random):
        def strikes(name, _arguments):
            if is_due := random.random() < SLACK_FAULT_RATE:
                self.injected[name] += 1
            return is_due

        for method in SLACK_METHODS:
            for fault, name in SLACK_FAULTS.items():
                self._world.slack.fail(method, fault, math.inf, partial(strikes, name))

    async def lull(self, cast, playing, most_steps):
        """Counted in new steps of the model, so that a slow machine is hit no more often per step."""
        wanted = len(cast.steps_reached) + self._random.randint(0, most_steps)
        with suppress(TimeoutError):
            async with asyncio.timeout(LONGEST_LULL_SECONDS):
                while len(cast.steps_reached) < wanted and not all(each.done() for each in playing):
                    await asyncio.sleep(0.01)
        await asyncio.sleep(self._random.uniform(0, 0.3))

    async def strike(self, blow):
        node, share = self._random.choice(self._world.nodes), self._random.random()
        self.injected[str(blow)] += 1
        match blow:
            case Blow.KILL:
                await self._kill(node)
                await self.start(node)
            case Blow.KILL_AT_START:
                await self._kill_while_starting(node, share * self._start_seconds)
            case Blow.DEATH:
                await self._kill(node := await self._busiest())
                await self._await_takeover(node)
                await self.start(node)
            case Blow.FREEZE:
                await self._freeze(await self._busiest())
            case Blow.DATABASE:
                await self._world.postgres.stop()
                await asyncio.sleep(2 * share)
                await self._world.postgres.start()

    async def _kill(self, node):
        await node.kill()
        running = await (self._running_on(node) if self._world.others else query(self._world, _RUNNING))
        self.runs_hit += len(running)

    async def _kill_while_starting(self, node, seconds):
        self.injected["kill -9 to bring a start-up about"] += 1
        await self._kill(node)
        before, starting = node.process, asyncio.create_task(node.start())
        while node.process is before and not starting.done():
            await asyncio.sleep(0.01)
        await asyncio.sleep(seconds)
        starting.cancel()
        with suppress(asyncio.CancelledError):
            await starting
        await node.kill()
        await self.start(node)

    async def _freeze(self, node):
        node.process.send_signal(signal.SIGSTOP)
        try:
            await self._await_takeover(node)
        finally:
            node.process.send_signal(signal.SIGCONT)

    async def _busiest(self):
        loads = [len(await self._running_on(node)) for node in self._world.nodes]
        return self._world.nodes[loads.index(max(loads))]

    async def _running_on(self, node):
        return await query(self._world, _RUNNING_ON, node.node_id)

    async def _await_takeover(self, node):
        """Until the node is down, and each run that it had has written to its log from elsewhere."""
        began, left = time.monotonic(), await self._running_on(node)
        count, is_up = len(left), True
        while (left or is_up) and time.monotonic() - began < LONGEST_TAKEOVER_SECONDS:
            await asyncio.sleep(2 * LOOK_SECONDS)
            is_up = await query(self._world, "select 1 from nodes where is_up and id = ?", node.node_id)
            if not is_up:
                now = await query(self._world, "select id, last_seq from sessions")
                left = [each for each in left if each in now]
        self.takeovers.append((count, time.monotonic() - began))
