"""`setup`, and the buttons that draft, accept and propose one."""

import re
from dataclasses import replace

from bot.slack.buttons.button import Pressing
from bot.slack.commands.command import Command, Invocation
from bot.slack.inbound.options import Request, read_request
from bot.slack.outbound.parcels import Content
from bot.slack.views import blocks, setup
from core.errors import Refused
from core.sessions.events import MessageReceived
from core.sessions.verbs import setups
from storage.database import Transaction
from storage.projects import setups as stored_setups

_CALL = re.compile(r"`?!setup[.,:!]?`?(?:\s+|\Z)(.*)", re.DOTALL | re.IGNORECASE)
_ABOUT_THE_ACCEPTED = r"(show|drop)( project=\S+)?"


def read_call(text: str) -> Request | None:
    """`!setup`, perhaps with options and a hint, is a request: it may have to start a thread."""
    after_options = read_request(text).text
    call = _CALL.fullmatch(after_options)
    if not call or re.fullmatch(_ABOUT_THE_ACCEPTED, call[1].strip("`.! "), re.IGNORECASE):
        return None
    request = read_request(text.removesuffix(after_options) + call[1])
    return replace(request, text=f"{setups.REQUEST} {request.text}".strip(), drafts_setup=True)


def in_slash_command(text: str) -> str | None:
    """As it would be typed in a thread. "/smith setup a linter" stays an ordinary request."""
    after_options = read_request(text).text
    marked = f"{text.removesuffix(after_options)}!{after_options.lstrip().removeprefix('!')}"
    call = read_call(marked)
    return marked if call and (call.text == setups.REQUEST or after_options.startswith("!")) else None


def _setup(tx: Transaction, invocation: Invocation, arguments: list[str]) -> Content | None:
    named = arguments[1].removeprefix("project=") if arguments[1:] else None
    if arguments[0] == "drop":
        session = invocation.require_session(tx, "setup drop")
        if named not in (None, session.project):
            raise Refused(
                f"This thread works on {session.project}. Type that in a thread of the other project."
            )
        setups.drop(tx, session.id, invocation.actor)
        return None
    here = None if named else invocation.session(tx)
    if not (project := here.project if here else invocation.place.project(tx, named)):
        usable = ", ".join(invocation.place.usable_projects())
        raise Refused(f"Name the project, one of {usable}: {invocation.prefix}setup show project=NAME")
    stored = stored_setups.find(tx, project)
    return setup.in_use(stored) if stored else blocks.notice(setups.NONE_ACCEPTED.format(project=project))


def press_draft(tx: Transaction, pressing: Pressing) -> None:
    message = MessageReceived(actor=pressing.actor, text=setups.REQUEST, is_from_button=True)
    setups.begin(tx, pressing.verbs.conversation, pressing.run(tx).session_id, message)


def press_use(tx: Transaction, pressing: Pressing) -> None:
    setups.accept(tx, pressing.verbs.conversation, pressing.subject, pressing.detail, pressing.actor)


def press_propose(tx: Transaction, pressing: Pressing) -> Content | None:
    if setups.propose(tx, pressing.verbs.conversation, pressing.subject, pressing.detail, pressing.actor):
        return None
    return Content(text="That will happen as soon as this thread's current run has ended.")


SETUP = Command(
    "setup",
    "Have me work out how the project is installed and tested, or show or drop the accepted setup.",
    _setup,
    usage="[show | drop]",
    takes=_ABOUT_THE_ACCEPTED,
)
