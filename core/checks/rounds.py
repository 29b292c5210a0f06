"""One round: the checks that a change calls for, on its tree, added up to a verdict."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from core.artifacts.errors import ArtifactError
from core.checks.change.change import SplitChange, read_change
from core.checks.definitions import DOCUMENTS
from core.checks.edits import Edits, listing
from core.checks.judging import flakiness, lint
from core.checks.judging.audit import AuditResult, PassAudit
from core.checks.judging.base_tests import LONG_SECONDS
from core.checks.judging.baselines import BaselineComparer, with_differences
from core.checks.judging.comparison import Comparison
from core.checks.running.attempts import Attempt
from core.checks.running.cache import fingerprint
from core.checks.running.journeys import comparison_for
from core.checks.running.scheduler import Attempts, Cores, TrialScheduler
from core.checks.running.trials import Subject, Trials
from core.config.checks import Check, JourneyCheck
from core.config.projects import Project
from core.errors import WorkspaceError
from core.sessions.events import ChangedTestsAccepted
from core.sessions.verdicts import Cause, CheckResult, Remedy, Report, Shot, Verdict, unverified, worst

UNCOMPARED = "It has not run on the base commit yet, so a failure may be older than the change."
_HOPEFUL = (Verdict.PASSED, Verdict.NO_NEW_FAILURES)


UNCHANGED = "This run had to change a file, and changed none."


@dataclass(frozen=True, kw_only=True)
class Round:
    trials: Trials
    tree: str
    basis: str
    checks: Sequence[Check]
    uncovered: Sequence[str] = ()
    edits: Edits = field(default_factory=lambda: Edits(()))
    earlier: Sequence[Report] = ()
    """The thread's rounds that failed on other snapshots, oldest first."""
    acceptances: Sequence[ChangedTestsAccepted] = ()
    cores: Cores = field(default_factory=Cores)
    may_hurry: bool = False
    """A failure would go to the agent, who needn't wait for a long suite's further runs."""

    async def run(self) -> Report:
        scheduler = TrialScheduler(self.trials, self.cores, may_overlap=await self.trials.may_overlap())
        try:
            return await self._run(scheduler)
        except WorkspaceError as error:
            return unverified(self.tree, self.trials.secrets.redact(str(error)))
        finally:
            await scheduler.cancel()

    async def _run(self, scheduler: TrialScheduler) -> Report:
        subject = Subject(self.tree) if self.edits.changes else scheduler.base
        commands = [check for check in self.checks if not (check.lint or isinstance(check, JourneyCheck))]
        scheduler.start(subject, self.checks)
        scheduler.start(scheduler.base, commands)
        change = await read_change(self.trials.store, self.trials.base.commit, self.tree, self.checks)
        audit = PassAudit(scheduler, change, self.edits, self.checks, self.earlier, self.acceptances)
        audit.start_ahead()
        own = await scheduler.attempts(subject, self.checks)
        if early := await self._early_report(scheduler, change, own):
            return early
        base = own | await scheduler.attempts(
            scheduler.base, [c for c in self.checks if _needs_base(c, own[c.name])]
        )
        compared = self._compared(own, base)
        linted = self._linted(change, own, base)
        if any(each.newly_fails for each in compared.values()):
            await scheduler.cancel()
        unsteady = await self._may_pass_by_luck()
        for name, each in compared.items() if self.edits.changes else ():
            compared[name] = await flakiness.confirm(scheduler, subject, each, was_unsteady=name in unsteady)
        audited = AuditResult()
        verdicts = [
            *(each.verdict[0] for each in compared.values()),
            *(each.verdict for each in linted.values()),
        ]
        if self.edits.changes and compared and all(verdict in _HOPEFUL for verdict in verdicts):
            try:
                audited = await audit.run(compared)
            except WorkspaceError as error:
                cause = self.trials.secrets.redact(str(error))
                audited = AuditResult(reason=f"A further trial of the change gave no answer. {cause}")
        compared |= audited.revised
        results = linted | {name: await self._judged(each) for name, each in compared.items()}
        report = await asyncio.to_thread(self._report, list(compared.values()), results, audited)
        # A baseline can change while the files don't, and the base may yet show an unsteady failure.
        has_pages = any(isinstance(check, JourneyCheck) and check.pages for check in self.checks)
        is_open = has_pages or any(each.is_unsteady for each in compared.values())
        is_answered = all(each.own.is_final and each.base.is_final for each in compared.values())
        is_answered = is_answered and (audited.cause is not None or not audited.reason)
        return report.model_copy(update={"is_final": is_answered and not is_open})

    async def _may_pass_by_luck(self) -> set[str]:
        """The checks that were unsteady in this thread, or that failed on the very same code."""
        names = {check.name for report in self.earlier for check in report.checks if check.is_unsteady}
        if self.earlier and await self.trials.store.is_complete((last := self.earlier[-1]).tree):
            since = await read_change(self.trials.store, last.tree, self.tree, self.checks)
            if since.is_only_words:
                names |= {check.name for check in last.checks if check.verdict is Verdict.FAILED}
        return names

    def _compared(self, own: Attempts, base: Attempts) -> dict[str, Comparison]:
        tests = (check for check in self.checks if not check.lint)
        return {
            check.name: comparison_for(check)(check, own[check.name], base[check.name]) for check in tests
        }

    def _linted(self, change: SplitChange, own: Attempts, base: Attempts) -> dict[str, CheckResult]:
        linters = (check.name for check in self.checks if check.lint and check.name in base)
        judged = (lint.judge(name, own[name], base[name], change.renamed) for name in linters)
        return {result.name: result for result in judged if result}

    async def _early_report(
        self, scheduler: TrialScheduler, change: SplitChange, own: Attempts
    ) -> Report | None:
        failing = [
            check
            for check in self.checks
            if own[check.name].failed and own[check.name].seconds >= LONG_SECONDS and not check.lint
        ]
        if not (self.may_hurry and self.edits.changes and failing):
            return None
        # The base may have run beside it, and be about to end.
        await scheduler.linger(scheduler.base, max(own[check.name].seconds for check in failing) / 10)
        base = await self.trials.known(scheduler.base, self.checks)
        compared = self._compared(own, dict.fromkeys(own, Attempt()) | base)
        for name, each in compared.items():
            if name not in base and each.own.failed:
                compared[name] = (
                    replace(each, base=each.own) if each.obstacle else replace(each, note=UNCOMPARED)
                )
        if not any(compared[check.name].newly_fails for check in failing):
            return None
        results = self._linted(change, own, base) | {name: each.result() for name, each in compared.items()}
        report = await asyncio.to_thread(self._report, list(compared.values()), results, AuditResult())
        return report.model_copy(update={"is_uncompared": any(check.name not in base for check in failing)})

    async def _judged(self, compared: Comparison) -> CheckResult:
        check, result = compared.check, await asyncio.to_thread(compared.result)
        if not (isinstance(check, JourneyCheck) and check.pages and compared.own.passed):
            return result
        assert self.trials.cache

        async def shoot_base() -> Sequence[Shot]:
            return (await self.trials.run(Subject(self.trials.base.commit), [check]))[check.name].shots

        try:
            differences = await BaselineComparer(
                self.trials.cache.screenshots, check, shoot_base
            ).differences(result.shots)
        except ArtifactError as error:
            return result.model_copy(update={"verdict": Verdict.UNVERIFIED, "reason": str(error)})
        return with_differences(result, differences)

    def _report(
        self, compared: Sequence[Comparison], results: Mapping[str, CheckResult], audited: AuditResult
    ) -> Report:
        reason = audited.reason
        if self.uncovered and not (compared and all(map(DOCUMENTS.match_file, self.uncovered))):
            reason = f"{reason} No check's paths cover {listing(self.uncovered)}.".lstrip()
        elif not compared:
            reason = "No test ran: this project's checks are all linters."
        verdicts = [*(result.verdict for result in results.values()), *[Verdict.UNVERIFIED] * bool(reason)]
        callouts = [*(said for each in compared for said in each.callouts()), *self.edits.callouts()]
        remedy = next(filter(None, (each.remedy for each in compared)), None)
        has_old = Verdict.NO_NEW_FAILURES in verdicts and not audited.shown.mended.count
        if self.trials.plan.is_inferred and (remedy is Remedy.SETUP or has_old):
            # Such as a pinned toolchain that the machine lacks, which may well be the cause.
            callouts += self.trials.plan.inference.likely_causes
        return Report(
            verdict=worst(verdicts),
            tree=self.tree,
            basis=self.basis,
            reason=reason,
            cause=audited.cause or (Cause.NOT_EXERCISED if reason and not audited.reason else None),
            checks=tuple(results[check.name] for check in self.checks if check.name in results),
            shown=audited.shown,
            changed_tests=audited.changed_tests,
            accepted_by=audited.accepted_by,
            callouts=tuple(callouts),
            remedy=remedy,
        )


def _needs_base(check: Check, own: Attempt) -> bool:
    if own.is_cut_off or own.failed:
        return True
    # Also after a pass: only the base knows which tests there were, and which of them failed.
    return own.is_final and not (check.lint or isinstance(check, JourneyCheck))


@dataclass(frozen=True, kw_only=True)
class RoundWithAdded(Round):
    """With the checks that a run's requester added. They can lower a verdict, and never raise one."""

    own: Round | Report
    """The project's."""
    added: Sequence[Check]

    async def run(self) -> Report:
        report = await self.own.run() if isinstance(self.own, Round) else self.own
        results = [await self._result(check) for check in self.added]
        verdict = worst([report.verdict, *(each.verdict for each in results)])
        checks = (*report.checks, *results)
        return report.model_copy(update={"verdict": verdict, "checks": checks, "basis": self.basis})

    async def _result(self, check: Check) -> CheckResult:
        # In a checkout of its own, or it could change what another check sees and the cache remembers.
        attempt = (await self.trials.run(Subject(self.tree), [check]))[check.name]
        # Whoever adds a check wants it to pass, so failing on the base too is no excuse.
        return Comparison(check, attempt, Attempt()).result()


def with_added(own: Round | Report, wanted: Sequence[Check], trials: Trials, project: Project) -> Round:
    added = [check.model_copy(update={"name": f"added: {check.name}"}) for check in wanted]
    return RoundWithAdded(
        trials=trials,
        tree=own.tree,
        basis=fingerprint(project, own.basis, own.tree, *(check.model_dump_json() for check in added)),
        checks=[*(own.checks if isinstance(own, Round) else ()), *added],
        own=own,
        added=added,
    )


def unchanged(tree: str) -> Report:
    result = CheckResult(name="must change", verdict=Verdict.FAILED, reason=UNCHANGED)
    return Report(verdict=Verdict.FAILED, tree=tree, checks=(result,))


async def try_checks(trials: Trials, checks: Sequence[Check]) -> list[CheckResult]:
    """For `doctor`: runs them on the configured branch."""
    attempts = await trials.run(Subject(trials.base.commit), checks)
    return [_result_on_base(check, attempts[check.name]) for check in checks]


def _result_on_base(check: Check, attempt: Attempt) -> CheckResult:
    if check.lint:
        return lint.on_its_own(check.name, attempt)
    result = comparison_for(check)(check, attempt, attempt).result()
    if isinstance(check, JourneyCheck) and check.pages and attempt.passed:
        return result.model_copy(
            update={"reason": "Its pages load. Only a thread compares them with baselines."}
        )
    # With no change to compare, "fails on the base commit too" would be said of each.
    failures = tuple(each.model_copy(update={"is_new": True}) for each in result.failures)
    return result.model_copy(update={"failures": failures})
