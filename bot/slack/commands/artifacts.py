"""`publish` and `artifacts`."""

from bot.slack.commands.command import Command, Invocation
from bot.slack.outbound.parcels import Block, Content
from bot.slack.text.inbound import straighten
from bot.slack.views import blocks
from bot.slack.views.artifacts import entry
from core.policy.actors import may_see
from storage.chat import threads
from storage.database import Transaction
from storage.files import artifacts
from storage.files.artifacts import Artifact
from storage.work import sessions

# Three blocks each, and a message holds fifty.
MOST_LISTED = 15
MOST_SEARCHED = 200


def _publish(tx: Transaction, invocation: Invocation, arguments: list[str]) -> Content | None:
    return invocation.order(tx, "publish", "publish", {"path": _unquoted(arguments[0])})


def _unquoted(typed: str) -> str:
    """Only the quotes around a path are straightened: within it, a curly one may be part of a name."""
    path = typed.strip().strip("`")
    first, last = straighten(path[:1]), straighten(path[-1:])
    return path[1:-1] if len(path) > 2 and first == last and first in "\"'" else path


def _list(tx: Transaction, invocation: Invocation, arguments: list[str]) -> Content:
    session = invocation.session(tx)
    kept = artifacts.kept_in_session(tx, session.id, MOST_SEARCHED) if session else _visible(tx, invocation)
    if not kept:
        return blocks.notice("There are no artifacts here. In a thread, !publish PATH makes one.")
    last_page = (len(kept) - 1) // MOST_LISTED + 1
    page = min(int(arguments[0]) if arguments else 1, last_page)
    shown: list[Block] = []
    for artifact in kept[(page - 1) * MOST_LISTED : page * MOST_LISTED]:
        thread = None if session else threads.get(tx, artifact.session_id)
        shown += entry(artifact, tx.now, invocation.me.link(thread.channel, thread.ts) if thread else None)
    if page < last_page:
        shown.append(blocks.context(f"{invocation.prefix}artifacts {page + 1} shows older ones."))
    return Content(text="Artifacts, newest first", blocks=tuple(shown))


def _visible(tx: Transaction, invocation: Invocation) -> list[Artifact]:
    """The person's own and this channel's, so that no other private thread's can be among them."""
    actor, projects = invocation.actor, invocation.verbs.governance.settings.projects
    return [
        artifact
        for artifact in artifacts.kept_for(tx, actor.id, invocation.place.channel, MOST_SEARCHED)
        if threads.of_session(tx, artifact.session_id)
        and may_see(projects.get(sessions.get(tx, artifact.session_id).project), actor)
    ]


# A path with spaces needs quotes or an extension, so that "/smith publish the docs" stays a request.
_PATH = r"""\S+|["'`].+|.+\.\w{1,5}"""
PUBLISH = Command(
    "publish",
    "Give a file or a folder a link. Quote a path with spaces.",
    _publish,
    usage="PATH",
    needs_thread=True,
    takes=_PATH,
    verbatim=True,
)
ARTIFACTS = Command(
    "artifacts",
    "List this thread's artifacts, or your own and this channel's.",
    _list,
    usage="[PAGE]",
    takes=r"([1-9][0-9]?)?",
)
