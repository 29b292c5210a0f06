"""The verb that continues a session in a new one. It writes rows; the fork's first run copies the files."""

from dataclasses import dataclass

from core.agent.context.context import RECAP, ModelContext
from core.errors import Refused
from core.policy.actors import Actor
from core.policy.effects import Effect
from core.sessions import log, other_projects, standing
from core.sessions.events import Forked, Noticed, Passage, SourceSession
from core.sessions.history import History, read_history
from core.sessions.verbs.choices import Choices
from core.sessions.verbs.conversation import Conversation
from core.sessions.verdicts import Report
from core.sessions.visibility import seen_session
from core.tools.tool import Action, Arguments, Tool, ToolContext, ToolResult
from storage.database import Transaction
from storage.visibility import Visibility
from storage.work import runs, sessions
from storage.work.runs import RunStatus
from storage.work.sessions import Session

TOLD = (
    "This is now a fork: a new thread with its own copy of the files. Ignored files, other local branches, "
    "output files, skills' files and processes were not copied, no report or change of an earlier sub-agent "
    "will come, and earlier approvals don't hold here."
)
READY = "Ready, with the same conversation and files. Reply in this thread to carry on."


@dataclass(frozen=True)
class Forks:
    conversation: Conversation

    def fork(self, tx: Transaction, actor: Actor, visibility: Visibility, session_id: str) -> Session:
        """The fork is as private as its source, and has none of its grants."""
        source = sessions.lock(tx, seen_session(tx, visibility, session_id).id)
        history = read_history(tx, source.id)
        _require_at_rest(tx, source, history)
        fork = self.conversation.start(
            tx, source.project, actor, source.title, Choices(source.branch), private=source.private
        )
        sessions.update(tx, fork.id, mode=source.mode, model=source.model, pull_request=source.pull_request)
        other_projects.inherit(tx, source, fork)
        forked = _forked(actor, source, history, standing.for_fork(history, runs.active(tx, source.id)))
        log.append(tx, fork.id, None, forked)
        standing.store(tx, fork, forked.checks)
        log.append(tx, source.id, None, Noticed(text=f"{actor.name} forked this thread into a new one."))
        self.conversation.call_tool(tx, fork.id, actor, FORK.name, {})
        return sessions.get(tx, fork.id)


def _require_at_rest(tx: Transaction, source: Session, history: History) -> None:
    """Only then do the last snapshot and the conversation describe the same moment."""
    if source.parent_id:
        raise Refused("That is a sub-agent's session. Fork the thread that it worked for.")
    run = runs.active(tx, source.id)
    if run and run.status != RunStatus.WAITING and not run.held_until and not log.has_shown_result(tx, run):
        raise Refused("A run is under way here. Fork once it has ended or is waiting, or !stop it first.")
    if not history.prepared:
        raise Refused("There is nothing to fork: no work has been done in this thread yet.")
    if history.unsaved:
        raise Refused("This thread's latest files aren't saved. Type !check to save them, then fork.")


def _forked(actor: Actor, source: Session, history: History, checks: Report | None) -> Forked:
    context = ModelContext(history.entries)
    return Forked(
        actor=actor,
        source=SourceSession(session_id=source.id, title=source.title, through_seq=source.last_seq),
        passages=tuple(_inherited(passage, number) for number, passage in enumerate(context.passages)),
        kept=context.kept,
        tree=history.snapshot,
        seen=history.seen,
        checks=checks,
    )


def _inherited(passage: Passage, number: int) -> Passage:
    """Keys come from numbers in the log, and the fork's log uses those numbers again."""
    return passage if passage.key == RECAP else passage.model_copy(update={"key": f"inherited/{number}"})


async def _prepare(_: Arguments, context: ToolContext) -> Action:
    async def perform() -> ToolResult:
        forked = context.history.latest(Forked)
        link = await context.database.read(lambda tx: _link(tx, forked.source)) if forked else None
        return ToolResult(TOLD, for_people=f"{READY}\n\n[The original thread]({link})" if link else READY)

    return Action("Copy the conversation and the files", perform)


def _link(tx: Transaction, source: SourceSession) -> str | None:
    session = sessions.find(tx, source.session_id)
    return session.link if session else None


FORK = Tool(
    name="fork",
    description="Announce that this session is a fork.",
    arguments=Arguments,
    effect=Effect.READ,
    prepare=_prepare,
    offered=lambda _: False,
    repeatable=True,
)
