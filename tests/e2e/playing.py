"""A scripted model for conversations that are compacted."""

import itertools
import re

from tests.standins.model import Failing, Tokens, say

_serial = itertools.count(1)


class Player:
    """Plays steps in order. The stand-in's scripts count replies, which a compaction removes."""

    def __init__(self, world):
        self.world, self.plays, self.summary_fault = world, {}, None
        world.model.default = self.answer

    def answer(self, request):
        if not request.tools:
            if request.raw["model"] == "cheap" and self.summary_fault:
                fault, self.summary_fault = self.summary_fault, None
                return Failing("", fault)
            jobs = " ".join(sorted(set(re.findall(r"job (\d+);", request.user_texts[0]))))
            return say(f"The gist of {jobs}.", usage=Tokens(input=1000, output=0))
        return next(self.plays[re.findall(r"job \d+;", "".join(request.user_texts))[-1]])

    def job(self, *steps):
        self.plays[job := f"job {next(_serial)};"] = iter(steps)
        return job

    async def start(self, *steps, before="", after="", **how):
        job = self.job(*steps)
        speak = self.world.slack.say if "thread" in how else self.world.slack.mention
        message = await speak(f"{before} {job} {after}".strip(), **how)
        message.request = job
        return message

    async def run(self, *steps, mark=None, **how):
        message = await self.start(*steps, **how)
        await self.world.finished(message, mark)
        return message


def steps_of(world, message):
    return [each for each in world.requests(message) if each.tools]
