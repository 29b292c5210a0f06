"""Runs a project's checks on its configured branch, for `doctor`."""

from collections.abc import Sequence

from core.checks import lint
from core.checks.attempts import Attempt
from core.checks.journeys import comparison_for
from core.checks.trials import Subject, Trials
from core.config.checks import Check, JourneyCheck
from core.sessions.verdicts import CheckResult


async def try_checks(trials: Trials, checks: Sequence[Check]) -> list[CheckResult]:
    attempts = await trials.run(Subject(trials.base.commit), checks)
    return [_result(check, attempts[check.name]) for check in checks]


def _result(check: Check, attempt: Attempt) -> CheckResult:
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
