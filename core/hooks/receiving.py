"""Acts on a delivery and records it, in one transaction."""

from collections.abc import Callable
from dataclasses import dataclass

from core.errors import Refused
from core.hooks.continuing import carry_on
from core.hooks.hook import Hook, Result, Wanted
from core.policy.policy import stricter
from core.sessions import log
from core.sessions.events import AgentTold, Noticed
from core.sessions.verbs.choices import Choices
from core.sessions.verbs.conversation import Conversation, title_of
from storage.automation import hooks
from storage.automation.hooks import Outcome, Receipt
from storage.database import Transaction
from storage.work import runs, sessions
from storage.work.sessions import Session

HOUR = 3600
TOLD_POSITIONS = (2, 3, 10, 100, 1000, 10_000)
_UNATTENDED = (
    "A webhook started this run. The quoted values come from its payload, which anyone may have written. "
    "Nobody is watching, so don't ask questions. Make your answer's first line a summary."
)

Place = Callable[[Transaction, Session], str]
"""Gives a session that has no thread its thread, or else returns why it can't."""


class TooManyRuns(Refused):
    """The hook has started as many as it may in an hour."""


@dataclass(frozen=True)
class Identity:
    """What tells a delivery from its replays, and for how long."""

    key: str
    seconds: float


@dataclass(frozen=True)
class Receiver:
    conversation: Conversation
    hook: Hook
    place: Place | None

    def receive(self, tx: Transaction, identity: Identity, reading: Wanted | Result) -> Result:
        if seen := hooks.find(tx, self.hook.name, identity.key):
            return Result(Outcome.DUPLICATE, "It was received before.", seen.session_id, seen.run_id)
        result = reading if isinstance(reading, Result) else self._act(tx, reading)
        # The receipt also keeps its group open.
        lifetime = max(identity.seconds, self.hook.settings.cooldown.total_seconds())
        receipt = Receipt(
            hook=self.hook.name,
            key=identity.key,
            outcome=result.outcome,
            topic=result.topic,
            session_id=result.session_id,
            run_id=result.run_id,
            position=result.position,
            received_at=tx.now,
            expires_at=tx.now + lifetime,
        )
        hooks.record(tx, receipt)
        return result

    def _act(self, tx: Transaction, wanted: Wanted) -> Result:
        if wanted.feedback:
            return carry_on(tx, self.conversation, self.hook, wanted.feedback, wanted)
        return self._join(tx, wanted) or self._start(tx, wanted)

    def _join(self, tx: Transaction, wanted: Wanted) -> Result | None:
        """A repeat is news for people only: as a message it would withdraw a card, or start a run."""
        since = tx.now - self.hook.settings.cooldown.total_seconds()
        last = hooks.latest_about(tx, self.hook.name, wanted.group, since) if wanted.group else None
        session = sessions.find(tx, last.session_id) if last and last.session_id else None
        if not (last and session and session.project == self.hook.project):
            return None
        if (position := last.position + 1) in TOLD_POSITIONS:
            text = f"This has now come {position:,} times. The latest: {title_of(wanted.prompt.summary)}"
            log.append(tx, session.id, None, Noticed(text=text))
        unplaced = self.place(tx, session) if self.place else ""
        return Result(Outcome.JOINED, unplaced, session.id, last.run_id, wanted.group, position)

    def _start(self, tx: Transaction, wanted: Wanted) -> Result:
        hook, most = self.hook, self.hook.settings.runs_per_hour
        if hooks.count_started(tx, hook.name, tx.now - HOUR) >= most:
            raise TooManyRuns(
                f"This hook has reached its limit of runs in an hour, {most}. "
                f"Send it again later, or set group_by or runs_per_hour in [hooks.{hook.name}]."
            )
        mode = stricter(hook.settings.mode, self.conversation.governance.project(hook.project).mode)
        title = wanted.prompt.summary
        # Nobody owns it, so it is the whole project's, unless it goes to a private channel.
        session = self.conversation.start(
            tx, hook.project, hook.actor, title, Choices(mode=mode), private=False
        )
        unplaced = self.place(tx, session) if self.place else ""
        log.append(tx, session.id, None, AgentTold(text=_UNATTENDED))
        self.conversation.submit(tx, session.id, hook.message(wanted))
        run = runs.active(tx, session.id)
        return Result(Outcome.STARTED, unplaced, session.id, run.id if run else None, wanted.group)
