"""Looking up who can read a channel, while the platform is down or the channel is busy."""

import asyncio
from dataclasses import dataclass

import pytest

from bot.chat.audience import lookups
from bot.chat.platform import PlatformUnavailable
from core.policy.audience import Audience


@dataclass
class Directory:
    failures: float = 0
    calls: int = 0

    async def audience(self, channel, *, fresh):
        self.calls += 1
        if self.calls <= self.failures:
            raise PlatformUnavailable("it is down")
        return Audience(channel)


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(lookups, "FIRST_PAUSE_SECONDS", 0)


def lookups_in(directory):
    return lookups.AudienceLookups(directory, lambda _: asyncio.sleep(0), lambda: None)


async def test_a_short_outage_is_waited_out_however_many_tries_fail():
    assert await lookups_in(Directory(failures=20)).wait("C1", 60, None) == Audience("C1")


async def test_a_long_outage_is_named(monkeypatch):
    monkeypatch.setattr(lookups, "LONGEST_SECONDS", 0.01)
    found = await lookups_in(Directory(failures=float("inf"))).wait("C1", 60, None)
    assert found.unknown_because == "it is down"


async def test_a_crowd_that_joins_costs_one_look_up():
    known = lookups_in(directory := Directory())
    await known.wait("C1", 60, None)
    for _ in range(30):
        known.note_change("C1")
        await asyncio.sleep(0)
    await known.wait("C1", 60, None)
    assert directory.calls == 2
