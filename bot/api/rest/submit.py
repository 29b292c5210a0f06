"""Turns requests into sessions and runs."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace

from pydantic import ValidationError

from bot.api.inputs import AddedCheck, NewRun, NewSession, explain
from bot.api.problems import ProblemError
from bot.api.rest.context import RequestContext, refusing_with
from bot.chat.platform import Channel
from core.errors import Refused
from core.policy.narrowing import Narrowing, narrowing_of
from core.sessions.events import MessageReceived
from core.sessions.verbs import choices
from core.sessions.verbs.choices import Choices
from core.sessions.verbs.conversation import is_bare_yes
from storage.database import Transaction
from storage.work import runs, waits
from storage.work.runs import Run
from storage.work.sessions import Session


def new_session(
    tx: Transaction, context: RequestContext, body: NewRun | NewSession, title: str, private: bool = False
) -> Session:
    project = context.project(body.project)
    chosen = _choices(context, project, body)
    with refusing_with(503):
        context.verbs.conversation.require_disk()
    # It is the project's work: its other tokens and its people must be able to follow and approve it.
    session = context.verbs.conversation.start(tx, project, context.actor, title, chosen, private=private)
    with refusing_with(400):
        context.verbs.branches.require(tx, session)
    return session


def message(tx: Transaction, context: RequestContext, body: NewRun, channel: Channel | None) -> Run:
    wanted = narrowing_from(context, body.checks, body.must_change, body.tools, body.editable)
    private = bool(channel and channel.is_private)
    session = (
        _continued(tx, context, body)
        if body.session_id
        else new_session(tx, context, body, body.prompt, private)
    )
    if channel:
        context.chat.open_thread(tx, session.id, channel.id, f"{context.actor.name} asked “{session.title}”")
    if active := runs.active(tx, session.id):
        _require_steerable(tx, active, body.prompt, wanted)
    context.verbs.conversation.submit(tx, session.id, MessageReceived(actor=context.actor, text=body.prompt))
    return active or _narrow(tx, context, session, wanted)


def direct_call(
    tx: Transaction,
    context: RequestContext,
    session: Session,
    tool: str,
    arguments: Mapping[str, object],
    wanted: Narrowing,
) -> Run:
    """Only on an idle session, because a queued direct call has no run to answer with yet."""
    if not session.is_companion:
        _require_root(session)
    if active := runs.active(tx, session.id):
        raise Refused(f"The session is busy with {active.id}. Wait for that run to end, or cancel it.")
    context.verbs.conversation.call_tool(tx, session.id, context.actor, tool, arguments)
    return _narrow(tx, context, session, wanted)


def narrowing_from(
    context: RequestContext,
    checks: Sequence[AddedCheck],
    must_change: bool = False,
    tools: Sequence[str] | None = None,
    editable: Sequence[str] | None = None,
) -> Narrowing:
    # A command can't be redacted without changing it, and the model and the cards see these.
    if any(context.verbs.conversation.secrets.redact(check.run) != check.run for check in checks):
        raise ProblemError(400, "checks: a command holds one of the service's secrets. Take it out.")
    with refusing_with(400):
        known = tools and [choices.one_of("tool", name, context.tools) for name in tools]
    try:
        return Narrowing(
            checks=[check.model_dump() for check in checks],
            must_change=must_change,
            tools=known,
            editable=editable,
        )
    except ValidationError as error:
        raise ProblemError(400, explain(error, "body")) from None


def earlier_run(tx: Transaction, context: RequestContext, key: str | None, body: NewRun) -> Run | None:
    """The run that this very request started before."""
    if not (use := runs.find_idempotency_key(tx, context.actor.id, key) if key else None):
        return None
    if use.fingerprint != _fingerprint(body):
        raise ProblemError(
            422, "That Idempotency-Key was used with another body in the last 24 hours. Use a new key."
        )
    return context.seen(tx, "run", runs.find(tx, use.run_id))


def remember_key(tx: Transaction, context: RequestContext, key: str | None, body: NewRun, run: Run) -> None:
    if key:
        runs.save_idempotency_key(tx, context.actor.id, key, _fingerprint(body), run)


def _fingerprint(body: NewRun) -> str:
    return hashlib.sha256(body.model_dump_json(exclude_defaults=True).encode()).hexdigest()


def _choices(context: RequestContext, project: str, body: NewRun | NewSession) -> Choices:
    with refusing_with(403):
        mode = choices.checked(context.verbs.governance, project, Choices(mode=body.mode)).mode
    with refusing_with(400):
        others = choices.checked(
            context.verbs.governance, project, Choices(branch=body.branch, model=body.model)
        )
    return replace(others, mode=mode)


def _continued(tx: Transaction, context: RequestContext, body: NewRun) -> Session:
    session = context.session(tx, body.session_id)
    _require_root(session)
    if body.project not in (None, session.project):
        raise Refused(f"That session works on {session.project}. Leave out session_id to start a new one.")
    chosen = _choices(context, session.project, body)
    news = replace(
        chosen,
        mode=None if chosen.mode == session.mode else chosen.mode,
        model=None if chosen.model == session.model else chosen.model,
    )
    choices.change(tx, context.verbs.governance, session, context.actor, news)
    return session


def _require_root(session: Session) -> None:
    if session.parent_id:
        whose = "a companion" if session.is_companion else "a sub-agent's"
        raise Refused(f"That is {whose} session. Use its parent, {session.parent_id}.")


def _require_steerable(tx: Transaction, run: Run, prompt: str, wanted: Narrowing) -> None:
    if run.is_order:
        raise Refused(f"The session is busy with {run.id}, which reads no messages. Wait for it to end.")
    if wanted not in (Narrowing(), narrowing_of(run)):
        raise Refused(
            f"{run.id} is under way, and keeps the checks and limits that it started with. "
            "Steer it with a prompt alone, or wait for it to end."
        )
    wait = waits.pending(tx, run.session_id)
    if wait and wait.need["kind"] in ("approval", "budget") and is_bare_yes(prompt):
        raise Refused(f"A message can't decide this. An approver can, at /v1/approvals/{wait.id}.")


def _narrow(tx: Transaction, context: RequestContext, session: Session, wanted: Narrowing) -> Run:
    run = runs.active(tx, session.id)
    assert run, "a message or a direct call opens a run in an idle session"
    with refusing_with(403):
        return choices.narrow_run(tx, context.verbs.governance, run, wanted)
