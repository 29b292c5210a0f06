"""Whether a check owes its result to a change in how it is run."""

from core.checks.attempts import Attempt
from core.checks.cases import NO_TESTS, Tally, is_within
from core.checks.edits import Edits, listing

WORSE = "It does worse with the base commit's test configuration than with the changed one"


def doubt_from(control: Attempt, own: Attempt, base: Attempt, edits: Edits) -> str:
    """`control` ran on the snapshot, with the base's version of every file that configures the checks."""
    tested, now, then = (each.tally or NO_TESTS for each in (control, own, base))
    if control.passed and not then.cases:
        return ""
    if control.problem and not (control.is_final and base.problem):
        return f"It gives no result with the base commit's test configuration. {control.problem}"
    # New tests may well need new fixtures, so only the old ones count.
    if control.tally and tested.names_every_test and now.names_every_test:
        if propped := _propped(tested, now, then):
            return f"{WORSE}: {listing(propped)}."
        is_explained = bool(tested.failures)
    else:
        new = sum(case.counts.failed for case in tested.failures if edits.adds(case.name))
        is_explained = 0 < new == tested.counts.failed and tested.counts.ran == now.counts.ran
    return f"{WORSE}." if own.passed and control.failed and not is_explained else ""


def _propped(tested: Tally, now: Tally, then: Tally) -> list[str]:
    """The base's tests that pass, or are left out, only with the changed configuration."""
    hidden = {case.name for case in tested.failures if not now.of(case.name).failed}
    return [
        name for name in then.cases if tested.of(name).passed < now.of(name).passed or is_within(name, hidden)
    ]
