"""A row that fails every attempt is set aside on the third, says so, and holds nothing up."""

import asyncio
from contextlib import asynccontextmanager

from bot.background import Scheduler
from bot.chat.inbox import SET_ASIDE, Dispatcher, Inbox, nothing
from bot.chat.incoming import IncomingMessage
from bot.chat.outbox import Outbox, Queued
from bot.chat.outgoing import Post, Rendered, Upload
from bot.chat.platform import Capabilities, Identity
from bot.chat.sender import Sender
from bot.platforms.slack import blocks
from bot.platforms.slack.installation import Credentials
from bot.platforms.slack.platform import connect
from bot.platforms.slack.transport import SlackTransport
from core.config.secrets import Secrets
from core.config.settings import Slack
from storage.chat import outbox
from storage.files.folder import FolderBlobs
from tests.standins.slack import SlackStandin
from tests.support import until

ME = Identity("USMITH", "smith", "Slack", Capabilities(private_replies=True, files=True))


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

    async def handle(item):
        attempts.append(item.key)
        if item.key == "poison":
            raise RuntimeError("a bug")
        return nothing()

    for key, ts in (("next", "3.0"), ("poison", "2.0")):
        message = IncomingMessage(
            user="UALICE", channel="C1", ts=ts, thread_ts="1.0", text="", addressed=True
        )
        await database.write(
            lambda tx, key=key, message=message: Inbox(database, Secrets({}), ME.id).store(tx, key, message)
        )
    async with running(Dispatcher(database, Scheduler(), Outbox(ME, blocks), handle)):
        await until(lambda: "next" in attempts)

    assert attempts == ["poison", "poison", "poison", "next"]
    assert (await database.read(lambda tx: outbox.find(tx, "whisper/poison"))).payload["content"][
        "text"
    ] == SET_ASIDE


async def test_an_outbox_row(database, tmp_path):
    async with SlackStandin() as slack:
        root = await slack.say("a thread", deliver=False)
        place = {"channel": root.channel, "thread_ts": root.ts}

        def put(tx, key, outgoing):
            Outbox(ME, blocks).put(tx, [Queued(key, outgoing)])

        def fill(tx):
            put(tx, "unreadable", Upload(**place, name="chart.png", blob="missing"))
            put(tx, "deadly", Post(**place, content=Rendered(text="Kills the process."), owed_to="UALICE"))
            outbox.update(tx, "deadly", claims=3)
            put(tx, "next", Post(**place, content=Rendered(text="Next.")))

        await database.write(fill)
        async with (
            connect(
                Slack(api_url=slack.api_url, rate_scale=100), Credentials(slack.bot_token, None, "s")
            ) as link,
            running(
                Sender(
                    database,
                    Scheduler(),
                    Outbox(ME, SlackTransport(link.api, link.me, FolderBlobs(tmp_path))),
                )
            ),
        ):
            await slack.wait_for(root, "set it aside")

        assert [message.content for message in slack.replies(root)] == [
            "I couldn't attach chart.png: it failed three times.",
            "Next.",
            "A message for this thread failed three times, so I set it aside. Reply here to carry on.",
        ]
