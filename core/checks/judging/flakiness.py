"""Is a failure that comes and goes the change's fault? Only the base commit can clear it."""

from dataclasses import replace

from core.checks.edits import listing
from core.checks.judging.comparison import Comparison, tally_of
from core.checks.running.attempts import Attempt
from core.checks.running.scheduler import TrialScheduler
from core.checks.running.trials import Subject

MOST_RERUNS = 2
FEWEST_REPEATS, MOST_REPEATS = 2, 10
REPEAT_SECONDS = 30
MOST_BASE_RUNS = 40


async def rerun(scheduler: TrialScheduler, subject: Subject, failing: Comparison) -> Attempt | None:
    """An attempt in a fresh checkout that has no new failure. None if the failure stays."""
    if failing.own.is_cut_off:
        return None
    staying = {case.name for case in failing.new_failures}
    for repeat in range(1, 1 + MOST_RERUNS):
        attempt = await scheduler.attempt(replace(subject, repeat=subject.repeat + repeat), failing.check)
        again = replace(failing, own=attempt)
        if attempt.problem or not again.newly_fails:
            return None if attempt.problem else attempt
        failed = {case.name for case in again.new_failures}
        if not staying or staying & failed:
            break
        staying = failed
    return None


async def blame(scheduler: TrialScheduler, failing: Comparison, clean: Attempt) -> Comparison:
    """For a check that had a new failure in one attempt, and none in `clean`."""
    check, names = failing.check, [case.name for case in failing.new_failures]
    what = listing(names) or "It"
    unseen, left, runs = set(names), _repeats(failing.base), 1
    # Runs that are stored cost nothing, so each time someone asks again the base gets further chances.
    while left and runs < MOST_BASE_RUNS:
        subject = replace(scheduler.base, repeat=runs)
        left -= not await scheduler.trials.known(subject, [check])
        if (attempt := await scheduler.attempt(subject, check)).problem:
            break
        runs += 1
        unseen -= {case.name for case in tally_of(attempt).failures}
        if not unseen if names else not replace(failing, base=attempt).newly_fails:
            note = f"{what} failed once, as happens now and then on the base commit too."
            return replace(failing, own=clean, note=note, is_flaky=True)
    note = f"{what} failed in one run and not in the next, but in none of {runs} runs on the base commit."
    return replace(failing, note=note, is_unsteady=True)


async def confirm(
    scheduler: TrialScheduler, subject: Subject, compared: Comparison, *, was_unsteady: bool
) -> Comparison:
    """Reruns a new failure. After an unsteady round one pass may be luck, so that is repeated too."""
    if compared.newly_fails:
        clean = await rerun(scheduler, subject, compared)
        return await blame(scheduler, compared, clean) if clean else compared
    if not was_unsteady or compared.own.problem:
        return compared
    for repeat in range(1, 1 + _repeats(compared.own)):
        attempt = await scheduler.attempt(replace(subject, repeat=repeat), compared.check)
        if (again := replace(compared, own=attempt)).newly_fails:
            return await blame(scheduler, again, compared.own)
    return compared


def _repeats(attempt: Attempt) -> int:
    return max(FEWEST_REPEATS, min(MOST_REPEATS, int(REPEAT_SECONDS / (attempt.seconds + 1))))
