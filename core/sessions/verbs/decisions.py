"""The verbs that settle a wait: approve, deny and answer, and the clock's reminder and expiry."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from core.config.secrets import Secrets
from core.errors import Refused
from core.policy.actors import Actor
from core.policy.policy import Ask
from core.sessions import family, log, other_projects, requesters
from core.sessions.events import ChangedTestsRefused, DecisionRefused, VoteCast, WaitReminded
from core.sessions.governance import Governance
from core.sessions.lifecycle import Lifecycle
from core.sessions.needs import Approval, MoreBudget, Question, parse_need
from core.sessions.verbs import grants
from storage.database import Database, Transaction
from storage.work import runs, sessions, waits
from storage.work.waits import Wait, WaitStatus

T = TypeVar("T")
_TOO_LATE = {
    WaitStatus.APPROVED: "That has already been approved, so your click changed nothing.",
    WaitStatus.ANSWERED: "That question has already been answered. Reply in the thread to add to it.",
    WaitStatus.DENIED: "That has already been denied, so your click changed nothing.",
    WaitStatus.EXPIRED: "That card has expired. Reply in the thread if you still want it done.",
    WaitStatus.WITHDRAWN: "That card has already been withdrawn, so your click changed nothing.",
}


class LoggedRefusal(Refused):
    """A refusal that belongs in the log. Raising undoes the transaction, so `write_verb` records it."""

    def __init__(
        self, session_id: str, run_id: str | None, event: DecisionRefused | ChangedTestsRefused
    ) -> None:
        super().__init__(event.reason)
        self._session_id, self._run_id, self._event = session_id, run_id, event

    def record(self, tx: Transaction) -> None:
        log.append(tx, self._session_id, self._run_id, self._event)


class NotEntitled(LoggedRefusal):
    """The decision isn't this actor's to make."""


async def write_verb(database: Database, verb: Callable[[Transaction], T]) -> T:
    """`database.write` for a front end. A refusal that belongs in the log is recorded, and raised again."""
    try:
        return await database.write(verb)
    except LoggedRefusal as refusal:
        await database.write(refusal.record)
        raise


def _not_entitled(wait: Wait, actor: Actor, reason: str) -> NotEntitled:
    return NotEntitled(
        wait.session_id, wait.run_id, DecisionRefused(wait_id=wait.id, actor=actor, reason=reason)
    )


@dataclass(frozen=True)
class Decisions:
    governance: Governance
    lifecycle: Lifecycle
    secrets: Secrets

    def approve(self, tx: Transaction, wait_id: str, actor: Actor, *, grant: bool = False) -> None:
        wait = self._lock_pending(tx, wait_id)
        ask = self._require_approver(tx, wait, actor)
        quorum = requesters.quorum(runs.get(tx, wait.run_id), ask.demands, self.governance.people)
        if not quorum.counts(actor):
            reason = "You asked for or steered this run, so this project needs someone else to approve."
            raise _not_entitled(wait, actor, quorum.why_not(actor, reason))
        voters = self._voters(wait)
        if quorum.has_voted(actor, voters):
            raise Refused("You have already approved this. It is waiting for someone else.")
        if grant and not ask.grantable:
            raise Refused("This step has to ask every time. Approve it just this once.")
        waits.set_votes(tx, wait.id, [*wait.votes, actor.model_dump(mode="json")])
        log.append(tx, wait.session_id, wait.run_id, VoteCast(wait_id=wait.id, actor=actor))
        if grant:
            grants.give(tx, family.root_run(tx, runs.get(tx, wait.run_id)).session_id, actor, ask.grantable)
        if quorum.is_met([*voters, actor]):
            self.lifecycle.resume(tx, wait, WaitStatus.APPROVED, [*voters, actor])

    def deny(self, tx: Transaction, wait_id: str, actor: Actor, reason: str = "") -> None:
        wait = self.require_deniable(tx, wait_id, actor)
        if reason:
            # A reason steers the agent as any message does.
            requesters.add(tx, runs.get(tx, wait.run_id), actor)
        self.lifecycle.resume(tx, wait, WaitStatus.DENIED, [actor], self.secrets.redact(reason))

    def require_deniable(self, tx: Transaction, wait_id: str, actor: Actor) -> Wait:
        wait = self._lock_pending(tx, wait_id)
        self._require_approver(tx, wait, actor)
        if not isinstance(parse_need(wait.need), Approval):
            raise Refused("Only a step can be denied. Press Stop to end the run.")
        return wait

    def answer(self, tx: Transaction, wait_id: str, actor: Actor, chosen: list[int]) -> None:
        wait = self._lock_pending(tx, wait_id)
        run = runs.get(tx, wait.run_id)
        self.governance.require_user(run.project, actor)
        other_projects.require_viewer(tx, self.governance, sessions.get(tx, run.session_id), actor)
        question = parse_need(wait.need)
        options = question.options if isinstance(question, Question) else ()
        if not (picked := [option for index, option in enumerate(options) if index in chosen]):
            raise Refused("Choose at least one of the options, or reply in the thread.")
        requesters.add(tx, run, actor)
        self.lifecycle.resume(tx, wait, WaitStatus.ANSWERED, [actor], "; ".join(picked))

    def answer_in_words(self, tx: Transaction, wait_id: str, actor: Actor, text: str) -> None:
        wait = self._lock_pending(tx, wait_id)
        run = runs.get(tx, wait.run_id)
        self.governance.require_user(run.project, actor)
        other_projects.require_viewer(tx, self.governance, sessions.get(tx, run.session_id), actor)
        if not isinstance(parse_need(wait.need), Question):
            raise Refused("That is no question, so words can't settle it.")
        requesters.add(tx, run, actor)
        self.lifecycle.resume(tx, wait, WaitStatus.ANSWERED, [actor], self.secrets.redact(text))

    def may_decide(self, tx: Transaction, wait: Wait, actor: Actor) -> bool:
        """Whether this wait is one that the person can still help along."""
        need, session = parse_need(wait.need), sessions.get(tx, wait.session_id)
        if session.project not in self.governance.settings.projects:
            return False
        # Every page asks this of every card, so the policy is spared those of people who approve nothing.
        is_named = isinstance(need, Question) or any(each.names(actor) for each in need.demands)
        if not (is_named or actor.admin or self.governance.may_approve(session.project, actor)):
            return False
        if not other_projects.may_see(tx, self.governance, session, actor):
            return False
        run = runs.get(tx, wait.run_id)
        if isinstance(need, Question):
            was_asked = self.governance.people.is_among(actor.id, requesters.ids(run))
            return was_asked and self.governance.may_use(run.project, actor)
        try:
            ask = self._require_approver(tx, wait, actor)
        except Refused:
            return False
        quorum = requesters.quorum(run, ask.demands, self.governance.people)
        return quorum.counts(actor) and not quorum.has_voted(actor, self._voters(wait))

    def _voters(self, wait: Wait) -> list[Actor]:
        return [self.governance.identities.current(Actor.model_validate(vote)) for vote in wait.votes]

    def handle_due(self, tx: Transaction, wait_id: str) -> None:
        # Another node may have been first, or a sub-agent's wait withdrawn because its parent's run ended.
        if not (wait := waits.find(tx, wait_id)) or wait.status != WaitStatus.PENDING or wait.due_at > tx.now:
            return
        sessions.lock(tx, wait.session_id)
        if wait.expires_at > tx.now:
            waits.mark_reminded(tx, wait.id)
            log.append(tx, wait.session_id, wait.run_id, WaitReminded(wait_id=wait.id))
        elif not isinstance(need := parse_need(wait.need), MoreBudget):
            self.lifecycle.resume(tx, wait, WaitStatus.EXPIRED)
        elif self.lifecycle.settle(tx, wait, WaitStatus.EXPIRED):
            why = f"The run reached {need.limit}, and nobody let it continue in time."
            root = family.root_run(tx, runs.get(tx, wait.run_id))
            self.lifecycle.give_up(tx, root, why)

    def _lock_pending(self, tx: Transaction, wait_id: str) -> Wait:
        if unlocked := waits.find(tx, wait_id):
            sessions.lock(tx, unlocked.session_id)
        if not (wait := waits.find(tx, wait_id)):
            raise Refused("That card belongs to a session that no longer exists.")
        if wait.status != WaitStatus.PENDING:
            raise Refused(_TOO_LATE[WaitStatus(wait.status)])
        if wait.expires_at <= tx.now:
            raise Refused(_TOO_LATE[WaitStatus.EXPIRED])
        return wait

    def _require_approver(self, tx: Transaction, wait: Wait, actor: Actor) -> Ask:
        ask = self._asked_now(tx, wait)
        in_reach = self.governance.may_see(sessions.get(tx, wait.session_id).project, actor)
        if not (in_reach and any(demand.names(actor) for demand in ask.demands)):
            raise _not_entitled(wait, actor, "You aren't an approver for this step. Ask someone who is.")
        return ask

    def _asked_now(self, tx: Transaction, wait: Wait) -> Ask:
        """The config may have changed since the card was posted, and today's counts."""
        session = sessions.get(tx, wait.session_id)
        policy = self.governance.policy(tx, session)
        match parse_need(wait.need):
            case Question():
                raise Refused("That is a question. Choose an option, or reply in the thread.")
            case MoreBudget(daily=daily):
                return Ask((self.governance.budget_demand(session.project, daily=daily),))
            case Approval(intent=intent, grantable=shown):
                judged = policy.judge(intent)
                if not isinstance(judged, Ask):
                    return Ask((policy.requirement("it was asked under an earlier policy"),))
                # Where the policy suggests no grant, the tool may have offered one of its own.
                holds = shown == judged.grantable if judged.grantable else policy.would_allow(intent, shown)
                return Ask(judged.demands, shown if holds else ())
