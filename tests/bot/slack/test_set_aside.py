"""A row that fails every attempt is set aside on the third, says so, and holds nothing up."""

import asyncio
from contextlib import asynccontextmanager

from bot.background import Scheduler
from bot.slack.connection import connect
from bot.slack.inbound import intake
from bot.slack.inbound.deliveries import Message
from bot.slack.inbound.dispatcher import SET_ASIDE, Dispatcher
from bot.slack.inbound.errand import nothing
from bot.slack.installation import Credentials
from bot.slack.outbound import parcels
from bot.slack.outbound.courier import Courier
from bot.slack.outbound.parcels import Content, Post, Upload
from bot.slack.outbound.sender import Sender
from core.config.settings import Slack
from storage.chat import outbox
from storage.files.folder import FolderBlobs
from tests.standins.slack import SlackStandin
from tests.support import until


@asynccontextmanager
async def running(part):
    task = asyncio.create_task(part.run())
    try:
        yield
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)


async def test_an_inbox_row(database):
    attempts = []

    async def handle(errand):
        attempts.append(errand.key)
        if errand.key == "poison":
            raise RuntimeError("a bug")
        return nothing()

    for key, ts in (("next", "3.0"), ("poison", "2.0")):
        message = Message(user="UALICE", channel="C1", ts=ts, thread_ts="1.0", text="", addressed=True)
        await database.write(lambda tx, key=key, message=message: intake.store(tx, key, message))
    async with running(Dispatcher(database, Scheduler(), handle)):
        await until(lambda: "next" in attempts)

    assert attempts == ["poison", "poison", "poison", "next"]
    assert (await database.read(lambda tx: outbox.find(tx, "whisper/poison"))).payload["content"][
        "text"
    ] == SET_ASIDE


async def test_an_outbox_row(database, tmp_path):
    async with SlackStandin() as slack:
        root = await slack.say("a thread", deliver=False)
        place = {"channel": root.channel, "thread_ts": root.ts}

        def fill(tx):
            parcels.put(tx, "unreadable", Upload(**place, name="chart.png", blob="missing"))
            parcels.put(
                tx, "deadly", Post(**place, content=Content(text="Kills the process."), owed_to="UALICE")
            )
            outbox.update(tx, "deadly", claims=3)
            parcels.put(tx, "next", Post(**place, content=Content(text="Next.")))

        await database.write(fill)
        async with (
            connect(
                Slack(api_url=slack.api_url, rate_scale=100), Credentials(slack.bot_token, None, "s")
            ) as link,
            running(Sender(database, Scheduler(), Courier(link.api, link.me, FolderBlobs(tmp_path)))),
        ):
            await slack.wait_for(root, "set it aside")

        assert [message.content for message in slack.replies(root)] == [
            "I couldn't attach chart.png: it failed three times.",
            "Next.",
            "A message for this thread failed three times, so I set it aside. Reply here to carry on.",
        ]
