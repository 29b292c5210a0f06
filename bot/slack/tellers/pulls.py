"""Says which pull request a thread works on, and what was pushed."""

from urllib.parse import quote

from bot import phrases
from bot.slack.outbound.parcels import Content
from bot.slack.tellers.narration import Narration
from bot.slack.views import blocks
from core.sessions.events import BranchAdopted, Destination, Pushed
from core.sessions.log import Entry


def tell(narration: Narration, entry: Entry) -> None:
    match event := entry.event:
        case BranchAdopted():
            news = _news("Working on", event.destination, "It comes from a fork." * event.is_from_fork)
        case Pushed():
            verb = ("Opened" if event.is_new else "Updated") if event.destination.number else "Pushed"
            news = _news(verb, event.destination, event.note, event.title)
        case _:
            return
    narration.post(narration.key_of(entry), news)


def _news(verb: str, to: Destination, note: str, title: str = "") -> Content:
    name = phrases.destination(to)
    rest = (f": {blocks.one_line(title, 200)}" if title else ".") + (f"\n{note}" if note else "")
    subject = blocks.leaf(name)
    if to.url and to.url.startswith(("https://", "http://")):
        subject = {"type": "link", "url": quote(to.url, safe=":/%"), "text": name}
    row = [blocks.leaf(f"{verb} "), subject, blocks.leaf(rest)]
    plain = f"{verb} {name}{rest}"
    return Content(
        text=blocks.safe(plain), blocks=(blocks.lines([row]),), plain=f"{plain}\n{to.url or ''}".strip()
    )
