"""What a round showed about the change: tests that it mends, new tests, and lines that no test ran."""

import asyncio
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from core.checks.change.change import SplitChange
from core.checks.change.languages import is_called
from core.checks.definitions import DOCUMENTS
from core.checks.edits import LONGEST_NAME, Edits
from core.checks.judging.base_tests import LONG_SECONDS
from core.checks.judging.comparison import Comparison, tally_of
from core.checks.judging.same_tests import tests_run
from core.checks.parsers.cases import is_within
from core.checks.running.attempts import Attempt
from core.checks.running.scheduler import TrialScheduler
from core.checks.running.trials import Subject
from core.config.checks import Check
from core.sessions.verdicts import Names
from core.text import headline

MOST_KEPT = 20
MOST_PLACES = 1000
"""Of lines that no test ran, which the diff marks."""
MOST_TRIED = 2000


def names(listed: Sequence[str]) -> Names:
    first = tuple(headline(name, LONGEST_NAME) for name in listed[:MOST_KEPT])
    return Names(first=first, count=len(listed))


async def mended(scheduler: TrialScheduler, compared: Comparison, after: Attempt) -> list[str]:
    """`after` ran the base's tests on the change."""
    found = await asyncio.to_thread(_mended, compared, after)
    if not found or compared.base.seconds >= LONG_SECONDS:
        return found
    # The base's result may be stored from an outage, for whose end the change deserves no credit.
    again = await scheduler.attempt(replace(scheduler.base, repeat=1), compared.check)
    confirmed = set(await asyncio.to_thread(_mended, replace(compared, base=again), after))
    return [test for test in found if test in confirmed]


def _mended(compared: Comparison, after: Attempt) -> list[str]:
    now, then = tally_of(after), tally_of(compared.base)
    if not compared.base.failed or after.problem or compared.is_flaky:
        return []
    if not then.failures:
        return [compared.check.name] * after.passed
    if now.names_every_test:
        loads = tests_run(now) > tests_run(then)
        return [
            case.name
            for case in then.failures
            if not now.of(case.name).failed and (now.of(case.name).passed or (case.is_file and loads))
        ]
    # By their absence from the failures, which holds only if all of those are named and no test went.
    is_sure = sum(case.counts.failed for case in now.failures) == now.counts.failed
    is_sure = is_sure and (then.is_partial or tests_run(now) >= tests_run(then))
    failing = {case.name for case in now.failures}
    return [case.name for case in then.failures if is_sure and not is_within(case.name, failing)]


async def failing_without(
    scheduler: TrialScheduler,
    change: SplitChange,
    new: Mapping[Check, Sequence[str]],
    manifests: Collection[str],
) -> list[str] | None:
    """Runs each check's `new` tests on the base's code. None if there is no such code, or no answer."""
    tests = {edit.file.path for edit in change.suite} - {file.path for file in change.sources}
    others = [file.path for file in change.files if file.path not in tests and file.path not in manifests]
    if not 0 < sum(map(len, new.values())) <= MOST_TRIED or all(map(DOCUMENTS.match_file, others)):
        return None
    subject = Subject(await change.with_old_code(manifests), made_from=change.tree)
    attempts = await scheduler.attempts(subject, list(new))
    if any(attempt.problem for attempt in attempts.values()):
        return None
    outcomes = await asyncio.to_thread(
        lambda: [(test, _fails(test, attempts[check.name])) for check, added in new.items() for test in added]
    )
    return (
        None if any(fails is None for _, fails in outcomes) else [test for test, fails in outcomes if fails]
    )


def _fails(test: str, attempt: Attempt) -> bool | None:
    """None if the runner's output doesn't tell."""
    tally = tally_of(attempt)
    if test in tally.cases:
        return bool(tally.of(test).failed)
    if any(is_called(case.name, test) for case in tally.failures):
        return True
    if tally.names_every_test:
        # If it isn't there, it didn't load or came with a file of the change.
        return not any(is_called(name, test) for name in tally.cases)
    are_named = sum(case.counts.failed for case in tally.failures if not case.is_file) == tally.counts.failed
    return False if are_named else None


def lines_not_run(attempts: Iterable[Attempt], edits: Edits, change: SplitChange) -> Names | None:
    """A line counts if no check that measures its file ran it."""
    missed: dict[str, set[int]] = {}
    sources = {file.name for file in change.sources}
    for attempt in attempts:
        for path, lines in (attempt.missed_lines or {}).items():
            if path in sources:
                missed[path] = missed.get(path, set(lines)) & set(lines)
    if not missed:
        return None
    found = [(path, number) for path, number, _ in edits.added if number in missed.get(path, ())]
    places = []
    for (path, _), run in groupby(enumerate(found), lambda each: (each[1][0], each[1][1] - each[0])):
        first, *rest = (number for _, (_, number) in run)
        places.append(f"{path}:{first}{f'-{rest[-1]}' if rest else ''}")
    return Names(first=tuple(places[:MOST_PLACES]), count=len(found))
