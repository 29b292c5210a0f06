"""`merge`."""

import re

from bot.slack.commands.command import Invocation, Reply, SlowCommand
from bot.slack.outbound.parcels import Content
from bot.slack.tellers import roots
from bot.slack.views import blocks
from core.sessions.verbs.choices import Choices
from core.sessions.verbs.merging import MOST_SOURCES, Audience
from core.sessions.visibility import visibility_of
from storage.chat import threads
from storage.database import Transaction
from storage.work import sessions

_LINK = r"https://[^\s/]+/archives/\w+/p\d{7,}(?:\?[\w=&;.%-]*)?"
# A pasted link may come with a label, and an id in backticks or quotes.
_NAME = rf"(?:\[[^\]\n]*\]\()?[`'\"“‘<]?(?:{_LINK}|ses_\w+)[`'\"”’>)]?"
_NAMES = rf"{_NAME}(?:[\s,+]+(?:and\s+)?{_NAME})*"
_PARTS = re.compile(r"/archives/(?P<channel>\w+)/p(?P<ts>\d+)(?:\S*thread_ts=(?P<root>\d+\.\d+))?")


async def _merge(invocation: Invocation, arguments: list[str]) -> Reply:
    actor, place, verbs = invocation.actor, invocation.place, invocation.verbs
    names, request = _read(arguments[0])
    is_private = await place.directory.is_private(place.channel)
    ids, channels = await verbs.changes.database.read(lambda tx: _look_up(tx, names))
    closed = [each for each, channel in channels.items() if await place.directory.is_private(channel)]
    joined = [channels[each] for each in closed if await place.directory.may_look_into(channels[each], actor)]
    sight = visibility_of(verbs.governance, actor, [place.channel, *joined])

    def merge(tx: Transaction) -> Content | None:
        # A channel may have been made private since its thread began.
        for session_id in closed:
            sessions.update(tx, session_id, private=True)
        sources = verbs.merges.sources(tx, sight, ids)
        here = [each for each, channel in channels.items() if channel == place.channel]
        audience = Audience(is_private, has_others=not place.channel.startswith("D"), neighbours=here)
        wanted = place.with_own_defaults(tx, sources[0].project, Choices())
        session = verbs.merges.merge(tx, actor, sight, ids, audience, request, wanted)
        heading = f"{actor.name}'s merge of {' and '.join(f'“{each.title}”' for each in sources)}"
        roots.announce(tx, roots.reserve(tx, session.id, place.channel, heading, actor.id))
        return (
            blocks.notice("The merge gets a new thread in this conversation.") if invocation.thread else None
        )

    return merge


def _read(text: str) -> tuple[list[str], str]:
    leading = re.match(_NAMES, text, re.IGNORECASE)
    end = leading.end() if leading else 0
    return re.findall(_NAME, text[:end], re.IGNORECASE), text[end:].lstrip(" ,.:;").strip()


def _look_up(tx: Transaction, names: list[str]) -> tuple[list[str], dict[str, str]]:
    """The sessions' ids, and the channels of those that have one."""
    ids = [_session_id(tx, name) for name in list(dict.fromkeys(names))[: MOST_SOURCES + 1]]
    return ids, {each: thread.channel for each in ids if (thread := threads.of_session(tx, each))}


def _session_id(tx: Transaction, name: str) -> str:
    """A link that leads to no session is passed on, to get the same answer as one that is out of sight."""
    if link := _PARTS.search(name):
        ts = link["root"] or f"{link['ts'][:-6]}.{link['ts'][-6:]}"
        thread = threads.find(tx, link["channel"], ts)
        return thread.session_id if thread else name
    return name.strip("`'\"“”‘’<>").lower()


MERGE = SlowCommand(
    "merge",
    "Start a thread from the summaries of two to five others.",
    _merge,
    usage="LINK LINK… [request]",
    takes=rf"{_NAMES}(?:[\s,.:;].*)?",
    verbatim=True,
)
