"""What a run's requester added to the project's checks. It can lower a verdict, and never raise one."""

from collections.abc import Sequence
from dataclasses import dataclass

from core.checks.attempts import Attempt
from core.checks.comparison import Comparison
from core.checks.ledger import fingerprint
from core.checks.rounds import Round
from core.checks.trials import Subject, Trials
from core.config.checks import Check
from core.config.projects import Project
from core.sessions.verdicts import CheckResult, Report, Verdict, worst

UNCHANGED = "This run had to change a file, and changed none."


@dataclass(frozen=True, kw_only=True)
class RoundWithAdded(Round):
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
        # In a checkout of its own, or it could change what another check sees and the ledger remembers.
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
