"""Asks a person about pages that don't look like their baselines. Nothing else changes a baseline."""

import hashlib
from dataclasses import dataclass

from core.agent.clearance import may_wait
from core.agent.journal import Journal
from core.agent.stopping import Stopped
from core.artifacts.errors import ArtifactError
from core.checks import rework
from core.checks.looks import UNDECIDED, summary_of
from core.journeys.screenshots import ScreenshotStore
from core.policy.approvals import ApprovalRequirement
from core.policy.effects import Effect, Intent
from core.policy.policy import Ask, Deny, Policy
from core.sessions import log, requesters
from core.sessions.events import ChecksFinished, ReworkRequested, WaitOpened, WaitSettled
from core.sessions.needs import Approval
from core.sessions.verdicts import CheckResult, Report, Verdict, worst
from storage.database import Transaction
from storage.projects import baselines
from storage.projects.baselines import Baseline, Page
from storage.work.runs import Run
from storage.work.waits import WaitStatus

INTENT = Intent("baseline", Effect.OUTSIDE)
EXPIRED = "Its card expired. Type !check for a new one."
OVERTAKEN = "The baseline changed after the card was made, so it was left alone. Type !check for a new card."


@dataclass(frozen=True)
class Baselining:
    journal: Journal
    album: ScreenshotStore
    policy: Policy

    async def review(self, report: Report, check: CheckResult) -> Approval | None:
        """Returns the check's card, or else records the report anew with the check as reviewed."""
        card = self._card(check)
        settled = self._decision_on(card)
        if settled and settled.outcome is WaitStatus.DENIED:
            await self._record_denial(report, check, settled)
        elif settled and self._is_approved(card, settled):
            await self._adopt(report, check, settled)
        elif why := self._why_no_card(settled):
            reason = f"{summary_of(check.differences)} {why}"
            await self.journal.record(ChecksFinished(report=_amended(report, check, reason=reason)))
        else:
            return card
        return None

    def _why_no_card(self, settled: WaitSettled | None) -> str | None:
        if isinstance(judged := self.policy.judge(INTENT), Deny):
            return f"Nobody can accept that here: {judged.reason}."
        if settled and settled.outcome is WaitStatus.EXPIRED:
            return EXPIRED
        if not may_wait(self.policy, self.journal.run):
            return UNDECIDED
        is_withdrawn = settled and settled.outcome is not WaitStatus.APPROVED
        return UNDECIDED if is_withdrawn or self.journal.has_unread_message else None

    @property
    def _demands(self) -> tuple[ApprovalRequirement, ...]:
        """None at all if the policy denies it."""
        judged = self.policy.judge(INTENT)
        return judged.demands if isinstance(judged, Ask) else ()

    def _card(self, check: CheckResult) -> Approval:
        shown = [check.name, *(f"{d.after.name} {d.before} {d.after.sha256}" for d in check.differences)]
        basis = hashlib.sha256("\n".join(shown).encode()).hexdigest()
        return Approval(
            call_id=f"baseline-{basis[:16]}",
            intent=INTENT,
            title=f"Make the new look the baseline (check: {check.name})",
            preview="\n".join(each.summary for each in check.differences),
            basis=basis,
            demands=self._demands,
            pictures=tuple(each.sheet for each in check.differences),
        )

    def _decision_on(self, card: Approval) -> WaitSettled | None:
        """From the whole run, so that rework which changes nothing doesn't ask again."""
        history, run_id = self.journal.history, self.journal.run.id
        waits = {
            each.wait_id
            for each in history.all(WaitOpened, run_id)
            if isinstance(each.need, Approval) and each.need.basis == card.basis
        }
        return next((each for each in reversed(history.all(WaitSettled)) if each.wait_id in waits), None)

    def _is_approved(self, card: Approval, settled: WaitSettled) -> bool:
        if settled.outcome is not WaitStatus.APPROVED or not card.demands:
            return False
        voters = [self.policy.identities.current(actor) for actor in settled.by]
        return requesters.quorum(self.journal.run, card.demands, self.policy.identities.people).is_met(voters)

    async def _adopt(self, report: Report, check: CheckResult, settled: WaitSettled) -> None:
        session, approvers = self.journal.session, " ".join(actor.id for actor in settled.by)
        private_to = session.id if session.private else None
        try:
            pages = [
                (Page(session.project, check.name, each.after.name), each, await self.album.read(each.after))
                for each in check.differences
            ]
        except ArtifactError as error:
            reason = f"The baseline was left alone. {error} Type !check for a new card."
            await self.journal.record(ChecksFinished(report=_amended(report, check, reason=reason)))
            return

        def change(tx: Transaction, run: Run) -> None:
            if run.stopped_by:
                raise Stopped
            now = [(baselines.current_sha256(tx, page), each) for page, each, _ in pages]
            if any(current not in (each.before, each.after.sha256) for current, each in now):
                amended = _amended(report, check, reason=OVERTAKEN)
            else:
                for page, each, png in pages:
                    baselines.adopt(tx, page, Baseline(each.after.sha256, png, approvers, private_to))
                reason = f"{_who(settled)} accepted the new look as the baseline."
                amended = _amended(report, check, verdict=Verdict.PASSED, reason=reason)
            log.record(tx, run, ChecksFinished(report=amended))

        await self.journal.commit(change)

    async def _record_denial(self, report: Report, check: CheckResult, settled: WaitSettled) -> None:
        why = f": {settled.note}" if settled.note else "."
        reason = f"{summary_of(check.differences)} {_who(settled)} turned that down{why}"
        # With no baseline there is no earlier look that the agent could go back to.
        verdict = Verdict.FAILED if any(each.before for each in check.differences) else Verdict.UNVERIFIED
        amended = _amended(report, check, verdict=verdict, reason=reason)
        if self.journal.run.is_order or verdict is not Verdict.FAILED:
            await self.journal.record(ChecksFinished(report=amended))
        else:
            earlier = self.journal.history.all(ReworkRequested, self.journal.run.id)
            await self.journal.record(*rework.conclude(amended, earlier, self.policy.project.rework_rounds))


def _who(settled: WaitSettled) -> str:
    return " and ".join(actor.name for actor in settled.by)


def _amended(report: Report, check: CheckResult, **changes: object) -> Report:
    decided = check.model_copy(update={"is_reviewed": True, **changes})
    checks = tuple(decided if each == check else each for each in report.checks)
    verdicts = [each.verdict for each in checks] + [Verdict.UNVERIFIED] * bool(report.reason)
    return report.model_copy(update={"checks": checks, "verdict": worst(verdicts)})
