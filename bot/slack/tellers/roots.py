"""Opens a thread for a session that nobody started in one, with one line in the channel."""

from bot.slack.inbound.talk import Talk
from bot.slack.installation import Installation
from bot.slack.outbound import parcels
from bot.slack.outbound.parcels import Content, Post
from bot.slack.tellers.narration import Narration, View
from bot.slack.views import blocks
from bot.slack.views.verdict import defused
from core.schedules.firing import SILENCE, is_silence
from core.sessions import events, log
from core.sessions.log import Entry
from core.sessions.verdicts import Verdict
from storage.chat import outbox, threads
from storage.chat.outbox import OutboxStatus
from storage.chat.threads import Thread
from storage.database import Transaction
from storage.work import sessions
from storage.work.events import first_of
from storage.work.runs import RunStatus
from storage.work.sessions import Session

LONGEST_SUMMARY = 200


def reserve(tx: Transaction, session_id: str, channel: str, heading: str, owner: str | None) -> Thread:
    """The thread has no root until it is announced, or there is something to say."""
    threads.bind(
        tx, session_id, channel, threads.UNOPENED, threads.UNOPENED, is_direct=channel.startswith("D")
    )
    view, talk = View(heading=heading, owner=owner), Talk(open_floor=True)
    threads.update(tx, session_id, view=view.model_dump(mode="json"), talk=talk.model_dump(mode="json"))
    return threads.get(tx, session_id)


def announce(tx: Transaction, thread: Thread) -> None:
    _put_root(tx, thread, View.model_validate(thread.view), "working…")


def open_thread(tx: Transaction, me: Installation, thread: Thread, session: Session) -> Thread | None:
    """The thread, once its root is in Slack. Until then the log stays unread."""
    root = outbox.find(tx, _key(thread))
    if root and root.remote_id:
        threads.update(tx, thread.session_id, ts=root.remote_id, caught_up_ts=root.remote_id)
        sessions.update(tx, thread.session_id, link=me.link(thread.channel, root.remote_id))
        return threads.get(tx, thread.session_id)
    if root and root.status != OutboxStatus.FAILED:
        return None
    news = None if root else _first_news(tx, thread)
    if news and not is_silence(log.read(tx, session.id, after=thread.cursor)):
        _put_root(tx, thread, View.model_validate(thread.view), _summary(news))
    elif root or news or thread.cursor:
        threads.update(tx, session.id, cursor=session.last_seq)
    return None


def _first_news(tx: Transaction, thread: Thread) -> events.WaitOpened | events.RunEnded | None:
    """This is asked at every event, so it leaves the rest of the log in the database."""
    row = first_of(tx, thread.session_id, thread.cursor, ("wait_opened", "run_ended"))
    event = log.entry_of(row).event if row else None
    return event if isinstance(event, events.WaitOpened | events.RunEnded) else None


def was_opened(tx: Transaction, session_id: str) -> bool | None:
    root = outbox.find(tx, _key(threads.get(tx, session_id)))
    if root and (root.remote_id or root.status == OutboxStatus.FAILED):
        return bool(root.remote_id)
    return None


def tell(narration: Narration, entry: Entry) -> None:
    """The line follows the run that it announced, and no later one."""
    if narration.view.heading and isinstance(entry.event, events.RunEnded):
        _put_root(narration.tx, narration.thread, narration.view, _summary(entry.event))
        narration.view.heading = None


def _put_root(tx: Transaction, thread: Thread, view: View, summary: str) -> None:
    content = Content(text=blocks.safe(f"{view.heading}: {summary}"))
    root = Post(
        channel=thread.channel, thread_ts=None, content=content, owed_to=view.owner, opens=thread.session_id
    )
    parcels.put(tx, _key(thread), root)


def _summary(news: events.WaitOpened | events.RunEnded) -> str:
    if isinstance(news, events.WaitOpened):
        return "waiting for a person."
    if news.status is not RunStatus.DONE:
        return "failed." if news.status is RunStatus.FAILED else "stopped."
    if news.checks and news.checks.verdict is not Verdict.PASSED:
        # The agent's own summary must not stand above a verdict that doesn't bear it out.
        return f"{news.checks.headline}."
    if SILENCE in news.text:
        return "done."
    first_line = next((line for line in news.text.splitlines() if line.strip("#*`-> ")), "done.")
    return blocks.one_line(defused(first_line.strip("#*`-> "), news.verdict), LONGEST_SUMMARY)


def _key(thread: Thread) -> str:
    return f"root/{thread.session_id}"
