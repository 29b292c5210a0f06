"""Starting a session, writing to it, and the commands that act on it."""

import re
from collections.abc import Callable, Mapping

from aiohttp import web

from bot.console.visit import Visit
from core.errors import Refused
from core.sessions.events import MessageReceived
from core.sessions.proposals import typed_proposal
from core.sessions.verbs import changed_tests, choices, grants, setups
from core.sessions.verbs.choices import Choices
from storage.database import Transaction
from storage.work.sessions import Session

Action = Callable[[Transaction, Visit, Session, str], str | None]
"""It gets what was typed after its name, and may return a word for the person."""
QUEUED = "That will happen as soon as the current run has ended."
_TAKE_WORDS = ("stop", "pr", "publish", "mode", "model", "setup")
_COMMAND = re.compile(r"!([A-Za-z]+)(?:\s+(.*))?", re.DOTALL)


async def start(visit: Visit) -> web.Response:
    message, conversation = _message(visit), visit.verbs.conversation
    if (project := visit.field("project")) not in visit.usable_projects:
        raise Refused("Choose one of the projects that you may use.")
    wanted = Choices(**{name: visit.field(name) or None for name in ("branch", "mode", "model")})

    typed = _COMMAND.fullmatch(message.text)
    if drafts_setup := bool(typed and typed[1].lower() == "setup"):
        message = _setup_request(visit, (typed and typed[2]) or "")

    def begin(tx: Transaction) -> str:
        session = conversation.start(
            tx, project, visit.actor, message.text, wanted, private=not visit.field("shared")
        )
        if drafts_setup:
            setups.begin(tx, conversation, session.id, message)
        else:
            conversation.submit(tx, session.id, message)
        return session.id

    return visit.go_to(f"/sessions/{await visit.write(begin)}")


async def send(visit: Visit) -> web.Response:
    typed = _COMMAND.fullmatch(visit.field("text"))
    # "!important is overused here" is a sentence, and so is "!check the totals too".
    if typed and (typed[1].lower() in _TAKE_WORDS or not typed[2]):
        return await _do(visit, ACTIONS.get(typed[1].lower(), _unknown), typed[2] or "")
    return await _do(visit, _submit, "")


async def act(visit: Visit) -> web.Response:
    return await _do(visit, _BUTTONS.get(visit.field("do"), _unknown), "")


async def _do(visit: Visit, action: Action, argument: str) -> web.Response:
    def work(tx: Transaction) -> str | None:
        if (session := visit.session(tx)).parent_id:
            raise Refused("A sub-agent answers only to its agent. Do that in the main session.")
        return action(tx, visit, session, argument.strip("\"'`“”‘’"))

    note = await visit.write(work)
    return visit.go_to(f"/sessions/{visit.request.match_info['session']}", note)


def _message(visit: Visit) -> MessageReceived:
    if not (text := visit.field("text")):
        raise Refused("Type a request first.")
    return MessageReceived(actor=visit.actor, text=text)


def _submit(tx: Transaction, visit: Visit, session: Session, _: str) -> str | None:
    return visit.verbs.conversation.submit(tx, session.id, _message(visit))


def _stop(tx: Transaction, visit: Visit, session: Session, _: str) -> None:
    visit.verbs.conversation.cancel(tx, session.id, visit.actor, visit.field("run") or None)


def _check(tx: Transaction, visit: Visit, session: Session, _: str) -> str | None:
    return _order(tx, visit, session, "check", {})


def _accept_tests(tx: Transaction, visit: Visit, session: Session, _: str) -> str | None:
    conversation, changes_id = visit.verbs.conversation, visit.field("changes")
    return changed_tests.accept(tx, conversation, session.id, changes_id, visit.actor) or None


def _undo(tx: Transaction, visit: Visit, session: Session, _: str) -> str | None:
    return _order(tx, visit, session, "undo", {}, visit.field("tree"))


def _publish(tx: Transaction, visit: Visit, session: Session, path: str) -> str | None:
    return _order(tx, visit, session, "publish", {"path": _needed(path, "!publish PATH")})


def _pull_request(tx: Transaction, visit: Visit, session: Session, title: str) -> str | None:
    proposal, key = typed_proposal(tx, session, title)
    return _order(tx, visit, session, "pull_request", proposal, visit.field("tree") or key)


def _compact(tx: Transaction, visit: Visit, session: Session, _: str) -> str | None:
    return _order(tx, visit, session, "compact", {})


def _setup(tx: Transaction, visit: Visit, session: Session, words: str) -> None:
    if words.lower() == "drop":
        setups.drop(tx, session.id, visit.actor)
    else:
        setups.begin(tx, visit.verbs.conversation, session.id, _setup_request(visit, words))


def _setup_request(visit: Visit, hint: str) -> MessageReceived:
    if hint.lower() in ("show", "drop"):
        raise Refused("A project's accepted setup is on the Checks tab of each of its sessions.")
    return MessageReceived(actor=visit.actor, text=f"{setups.REQUEST} {hint}".strip())


def _use_setup(tx: Transaction, visit: Visit, session: Session, _: str) -> None:
    setups.accept(tx, visit.verbs.conversation, session.id, visit.field("draft"), visit.actor)


def _propose_setup(tx: Transaction, visit: Visit, session: Session, _: str) -> str | None:
    starts_now = setups.propose(tx, visit.verbs.conversation, session.id, visit.field("draft"), visit.actor)
    return None if starts_now else QUEUED


def _drop_setup(tx: Transaction, visit: Visit, session: Session, _: str) -> None:
    setups.drop(tx, session.id, visit.actor)


def _revoke(tx: Transaction, visit: Visit, session: Session, _: str) -> None:
    governance = visit.verbs.governance
    listed = {each.id: each for each in governance.grants(tx, session.project, session.id)}
    if not (stored := listed.get(visit.number("grant", 0))):
        raise Refused("That grant has already been revoked.")
    grants.revoke(tx, governance, stored, visit.actor)


def _mode(tx: Transaction, visit: Visit, session: Session, mode: str) -> None:
    choices.change(
        tx, visit.verbs.governance, session, visit.actor, Choices(mode=_needed(mode, "!mode NAME"))
    )


def _model(tx: Transaction, visit: Visit, session: Session, model: str) -> None:
    choices.change(
        tx, visit.verbs.governance, session, visit.actor, Choices(model=_needed(model, "!model NAME"))
    )


def _needed(argument: str, usage: str) -> str:
    if not argument:
        raise Refused(f"Write it like this: {usage}")
    return argument


def _carry_out(tx: Transaction, visit: Visit, session: Session, _: str) -> None:
    visit.verbs.conversation.carry_out_plan(tx, session.id, visit.field("run"), visit.actor)


def _unknown(*_: object) -> None:
    raise Refused(f"The commands here are {', '.join(f'!{name}' for name in ACTIONS)}.")


def _order(
    tx: Transaction,
    visit: Visit,
    session: Session,
    tool: str,
    arguments: Mapping[str, object],
    basis: str = "",
) -> str | None:
    if visit.verbs.conversation.call_tool(tx, session.id, visit.actor, tool, arguments, basis):
        return None
    return QUEUED


ACTIONS: dict[str, Action] = {
    "stop": _stop,
    "check": _check,
    "setup": _setup,
    "undo": _undo,
    "pr": _pull_request,
    "publish": _publish,
    "compact": _compact,
    "mode": _mode,
    "model": _model,
}
_BUTTONS = ACTIONS | {
    "accept_tests": _accept_tests,
    "carry_out": _carry_out,
    "revoke": _revoke,
    "use_setup": _use_setup,
    "propose_setup": _propose_setup,
    "drop_setup": _drop_setup,
}
