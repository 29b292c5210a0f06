"""A row that fails every attempt is set aside on the third, says so, and holds nothing up."""

import asyncio
import itertools
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest
import sqlalchemy as sa
from structlog.testing import capture_logs

from bot.background import Scheduler
from bot.chat.chat import Chat
from bot.chat.follower import Follower
from bot.chat.inbox import SET_ASIDE, UNREADABLE, Dispatcher, Inbox, nothing
from bot.chat.incoming import IncomingMessage
from bot.chat.outbox import Outbox, Queued
from bot.chat.outgoing import Post, Rendered, Upload
from bot.chat.platform import Capabilities, Identity, PlatformUnavailable
from bot.chat.sender import Sender
from bot.platforms.slack import blocks
from bot.platforms.slack.installation import Credentials
from bot.platforms.slack.platform import connect
from bot.platforms.slack.transport import SlackTransport
from core.config.secrets import Secrets
from core.config.settings import Slack
from core.sessions import log
from core.sessions.events import Noticed
from core.setting_aside import LoneOutages
from storage.chat import inbox, outbox, threads
from storage.database import BreaksConnection, Unreachable
from storage.files.folder import FolderBlobs
from storage.work import events
from tests.standins.slack import SlackStandin
from tests.storage.test_database import new_session
from tests.support import until

ME = Identity("USMITH", "smith", "Slack", Capabilities(private_replies=True, files=True))


class OpenGate:
    def is_ready(self, row, outgoing):
        return True

    async def holds_post(self, row, outgoing):
        return False


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    for name in (
        "inbox.PAUSE_AFTER_FAILURE",
        "inbox.OUTAGE_PAUSE_SECONDS",
        "follower.PAUSE_AFTER_FAILURE",
        "sender.FIRST_PAUSE_SECONDS",
    ):
        monkeypatch.setattr(f"bot.chat.{name}", 0.001)


@pytest.fixture(autouse=True)
def no_tracebacks():
    """Drawing them would take most of these tests' time."""
    with capture_logs():
        yield


@asynccontextmanager
async def running(part):
    task = asyncio.create_task(part.run())
    try:
        yield
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)


async def deliver(database, key, ts, thread_ts="1.0"):
    message = IncomingMessage(
        user="UALICE", channel="C1", ts=ts, thread_ts=thread_ts, text="", addressed=True
    )
    await Inbox(database, Secrets({}), ME.id).take(key, message)


async def said(database, key):
    row = await database.read(lambda tx: outbox.find(tx, key))
    return row and row.payload["content"]["text"]


def in_a_thread(tx):
    session = new_session(tx)
    threads.bind(tx, session.id, "C1", "1.0", "1.0", is_direct=False)
    return session.id


@pytest.mark.parametrize("error", [RuntimeError("a bug"), BreaksConnection(None, None, OSError()), "hangs"])
async def test_an_inbox_row(database, error, monkeypatch):
    attempts = []

    async def handle(item):
        attempts.append(item.key)
        if item.key == "poison" and error == "hangs":
            await asyncio.Event().wait()
        if item.key == "poison":
            raise error
        return nothing()

    if error == "hangs":
        monkeypatch.setattr("bot.chat.inbox.LONGEST_ATTEMPT_SECONDS", 0.05)
    await deliver(database, "next", "3.0")
    await deliver(database, "poison", "2.0")
    async with running(Dispatcher(database, Scheduler(), Outbox(ME, blocks), handle)):
        await until(lambda: "next" in attempts)

    assert attempts[:4] == ["poison", "poison", "poison", "next"]
    assert await said(database, "whisper/poison") == SET_ASIDE


@pytest.mark.parametrize("outage", [Unreachable(None, None, OSError()), PlatformUnavailable("It is down")])
async def test_an_outage_counts_against_no_inbox_row(database, outage, monkeypatch):
    outages = [outage] * 6

    async def handle(_item):
        if outages:
            raise outages.pop()
        return nothing()

    async def status():
        return {(await database.read(lambda tx: inbox.find(tx, "patient"))).status} - {"pending"}

    monkeypatch.setattr("core.setting_aside.LONGEST_LONE_OUTAGE_SECONDS", 0)
    await deliver(database, "patient", "2.0")
    async with running(Dispatcher(database, Scheduler(), Outbox(ME, blocks), handle)):
        assert await until(status) == {"done"}


async def test_an_inbox_row_for_which_alone_the_platform_seems_down(database, monkeypatch):
    others = itertools.count(10)

    async def handle(item):
        if item.key != "poison":
            return nothing()
        other = f"{next(others)}.0"
        await deliver(database, other, other, other)
        await until(lambda: database.read(lambda tx: inbox.find(tx, other).status == "done"))
        raise PlatformUnavailable("It answered 500")

    monkeypatch.setattr("core.setting_aside.LONGEST_LONE_OUTAGE_SECONDS", 0)
    await deliver(database, "poison", "2.0")
    async with running(Dispatcher(database, Scheduler(), Outbox(ME, blocks), handle)):
        assert await until(lambda: said(database, "whisper/poison")) == SET_ASIDE


async def test_an_inbox_row_that_is_not_even_json(database):
    await database.write(in_a_thread)
    await deliver(database, "damaged", "2.0")
    await database.write(lambda tx: tx.execute(sa.text("update chat_inbox set payload = '{half'")))
    async with running(Dispatcher(database, Scheduler(), Outbox(ME, blocks), handle=None)):
        assert await until(lambda: said(database, "unread/damaged")) == UNREADABLE


async def test_an_event_whose_post_cannot_be_stored_costs_only_itself(database):
    def fill(tx):
        refuse = "when new.payload like '%Poison%' begin select raise(abort, 'too large'); end"
        tx.execute(sa.text(f"create trigger refuse before insert on chat_outbox {refuse}"))
        session_id = in_a_thread(tx)
        for text in ("Before.", "Poison.", "After."):
            log.append(tx, session_id, None, Noticed(text=text))
        events.append(tx, session_id, None, "noticed", "{half")
        return session_id

    key = f"event/{await database.write(fill)}"
    chat = Chat(None, SimpleNamespace(me=ME, transport=blocks))
    async with running(Follower(database, Scheduler(), chat, None)):
        await until(lambda: said(database, f"{key}/4/unshown"))

    assert [await said(database, f"{key}/{seq}") for seq in (1, 2, 3)] == ["Before.", None, "After."]
    assert "I couldn't show" in await said(database, f"{key}/2/unshown")


class Channel:
    """A transport that takes one post at a time, as a busy channel does."""

    edit_gap, is_busy = 1, False

    def __init__(self):
        self.posted = []

    def pace(self, outgoing, **_):
        was_busy, self.is_busy = self.is_busy, True
        return 0.01 * was_busy

    async def prepare(self, outgoing):
        return "marker"

    async def send(self, outgoing, marker):
        self.posted.append(outgoing.content.text)
        return "9.0"


async def test_threads_take_turns_in_a_channel(database):
    to = Outbox(ME, channel := Channel())

    def fill(tx):
        for text in ("a1", "a2", "a3", "b1", "b2"):
            to.put(tx, [Queued(text, Post(channel="C1", thread_ts=text[0], content=Rendered(text=text)))])

    await database.write(fill)
    async with running(Sender(database, Scheduler(), to, OpenGate())):
        for count in range(1, 5):
            await until(lambda count=count: len(channel.posted) == count)
            channel.is_busy = False
        await until(lambda: len(channel.posted) == 5)

    assert channel.posted == ["a1", "b1", "a2", "b2", "a3"]


@pytest.mark.parametrize(
    ("others_work", "is_blamed"),
    [("+" * 20, False), ("-" * 120 + "+" * 20, False), ("+" + "-" * 120 + "+" * 5, False), ("+" * 35, True)],
    ids=["ten minutes alone", "after a long outage", "seldom alone", "long and often alone"],
)
def test_a_platform_that_is_down_in_part_is_waited_for(monkeypatch, others_work, is_blamed):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr("core.setting_aside.time", clock)
    outages, verdicts = LoneOutages(), []
    for sign in others_work:
        clock.now += 30
        if sign == "+":
            outages.note_success("another")
        verdicts.append(outages.is_own_fault("patient"))

    assert any(verdicts) == is_blamed


async def test_files_that_fail_while_posts_get_through_do_not_keep_a_thread_silent(database, monkeypatch):
    others = itertools.count()

    def post(thread_ts, text):
        return Queued(text, Post(channel="C1", thread_ts=thread_ts, content=Rendered(text=text)))

    class NoFiles(Channel):
        render = staticmethod(blocks.render)

        def pace(self, outgoing, **_):
            return 0

        async def prepare(self, outgoing):
            if isinstance(outgoing, Upload):
                await database.write(lambda tx: to.put(tx, [post("2.0", f"Other {next(others)}.")]))
                raise PlatformUnavailable("Can't reach its file server")

    monkeypatch.setattr("core.setting_aside.LONGEST_LONE_OUTAGE_SECONDS", 0)
    monkeypatch.setattr("bot.chat.sender.LONGEST_PAUSE_SECONDS", 0.02)
    to, file = Outbox(ME, channel := NoFiles()), Upload(channel="C1", thread_ts="1.0", name="answer.md")
    await database.write(lambda tx: to.put(tx, [Queued("whole", file), post("1.0", "The answer.")]))
    async with running(Sender(database, Scheduler(), to, OpenGate())):
        await until(lambda: "The answer." in channel.posted)

    assert any("I couldn't attach answer.md" in text for text in channel.posted)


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
                    OpenGate(),
                )
            ),
        ):
            await slack.wait_for(root, "set it aside")

        assert [message.content for message in slack.replies(root)] == [
            "I couldn't attach chart.png: it failed three times.",
            "Next.",
            "A message for this thread failed three times, so I set it aside. Reply here to carry on.",
        ]
