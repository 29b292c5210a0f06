"""Plays the people in Slack, the clock and the model."""

import asyncio
import os
import time
from collections import Counter
from contextlib import suppress
from functools import partial

import psycopg

from tests.chaos.judge import INTERRUPTED
from tests.chaos.plan import Kind
from tests.standins.model import Failing, call, say

LEDGER = "ledger.txt"
READING = call("read", path=LEDGER)
MOST_READS = 10
LOOK_SECONDS = 0.1
DOUBLE_CLICKS = 0.2
FAILED = "I couldn't finish"


async def query(world, sql, *parameters):
    """Off the loop that serves the stand-ins, and patient with a database that is restarting."""
    while True:
        with suppress(psycopg.OperationalError):
            return await asyncio.to_thread(world.query, sql, *parameters)
        await asyncio.sleep(LOOK_SECONDS)


class Cast:
    def __init__(self, world, counter, random):
        self.world, self._counter, self._random = world, counter, random
        self.sleep = f"sleep 7200.{os.getpid()}{counter.host.partition(':')[2]}"
        """What every background process runs, and nothing else on the machine."""
        self.injected, self.steps_reached = Counter(), set()
        self.roots, self.messages, self.results, self.clicked = {}, {}, {}, []

    def script(self, talk):
        for request in talk.requests:
            steps = [partial(self._take, step.tag, self._with_faults(step)) for step in request.steps]
            steps.append(partial(self._take, request.tag, READING))
            endings = [partial(self._answer, request, reads) for reads in range(1, MOST_READS + 1)]
            self.world.model.script(f"task {request.tag};", *steps, *endings)

    async def play(self, talk):
        slack = self.world.slack
        for request in talk.requests:
            if talk.is_scheduled:
                await self._bring_due(talk)
            elif root := self.roots.get(talk.name):
                self.messages[request.tag] = await slack.say(f"task {request.tag};", thread=root)
            else:
                project = "careful" if talk.is_careful else "shop"
                root = await slack.mention(f"project={project} task {request.tag};")
                self.roots[talk.name] = self.messages[request.tag] = root
            if not await self._attend(talk, request):
                return

    def announcements(self, talk):
        """The lines in the channel with which a schedule's firings begin."""
        return [each for each in self.world.slack.messages() if talk.name in each.content]

    async def _bring_due(self, talk):
        unfired = "not exists (select 1 from firings where schedule_id = schedules.id)"
        await query(
            self.world,
            f"update schedules set due_at = ? where name = ? and {unfired}",
            time.time(),
            talk.name,
        )
        while not (lines := self.announcements(talk)):
            await asyncio.sleep(LOOK_SECONDS)
        self.roots[talk.name] = lines[0]

    async def _attend(self, talk, request):
        """Decides each card until the run ends. Returns whether it was answered."""
        while True:
            replies = self.world.slack.replies(self.roots[talk.name])
            if any(request.answer in each.content for each in replies):
                return True
            if any(FAILED in each.content for each in replies):
                return False
            for card in replies:
                if "Approve" in card.buttons and card not in self.clicked:
                    await self._decide(card, request)
            await asyncio.sleep(LOOK_SECONDS)

    async def _decide(self, card, request):
        """A click that was acknowledged is not made again later, so losing it leaves the run stuck."""
        slack, screen = self.world.slack, card.copy()
        is_denied = any(step.denied and step.tag in card.content for step in request.steps)
        label = "Deny" if is_denied else "Approve"
        while not (await slack.click(screen, label)).acked:
            await asyncio.sleep(5 * LOOK_SECONDS)
        self.clicked.append(card)
        if self._random.random() < DOUBLE_CLICKS:
            self.injected["double clicks"] += 1
            await slack.click(screen, label)

    def _with_faults(self, step):
        return Failing(self._call(step), *step.model_faults, retry_after=0)

    def _call(self, step):
        if step.kind is Kind.PUBLISH:
            return call("publish", path="notes.txt", title=step.tag)
        # The counter is outside the sandbox, where no rebuilt checkout can erase it.
        lines = [
            f"echo {step.tag} >> {LEDGER}",
            f"exec 3<>/dev/tcp/{self._counter.host.replace(':', '/')}",
            rf"printf 'GET /{step.tag} HTTP/1.0\r\n\r\n' >&3",
            "read -r <&3",
        ]
        if step.kind is Kind.BACKGROUND:
            return call("bash", command=f"{self.sleep} # {step.tag}", background=True)
        if step.kind is Kind.OUTPUT:
            lines.append(f"echo made > $OUTPUT_DIR/{step.tag}.txt")
        return call("bash", command=" && ".join([*lines, f"sleep {step.seconds}"]))

    def _take(self, tag, step, _sent):
        self.steps_reached.add(tag)
        if isinstance(step, Failing) and step.faults:
            self.injected["model errors"] += 1
        return step

    def _answer(self, request, reads, sent):
        if INTERRUPTED in sent.tool_results[-1]:
            return READING
        self.steps_reached.add(request.answer)
        self.results[request.tag] = [
            *sent.tool_results[-len(request.steps) - reads : -reads],
            sent.tool_results[-1],
        ]
        return say(request.answer)
