"""Did the same tests run? Finds those that were dropped, skipped, focused, never collected or taken back."""

import asyncio
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from core.checks.change.change import SplitChange, read_change
from core.checks.change.files import SuiteEdit, is_for_another_runner
from core.checks.change.languages import (
    SCRIPTS,
    code_only,
    functions_named_like_tests,
    in_code,
    is_called,
    times_named,
)
from core.checks.edits import listing
from core.checks.judging.base_tests import SuiteFinding
from core.checks.judging.comparison import Comparison, family, full_count, tally_of
from core.checks.parsers.cases import Tally
from core.checks.running.attempts import Attempt
from core.checks.running.scheduler import TrialScheduler
from core.checks.running.trials import Subject
from core.sessions.verdicts import Counts, Failure, Report
from core.text import counted

MOST_LOOKED_UP = 500
NEW_AND_SKIPPED = "is new, and shows nothing here: it is skipped, or expected to fail"
_FOCUS = (
    r"(?<![\w.])(?:it|test|describe|context|suite|specify)(?:\.\w+)?\.only\b"
    r"|(?<![\w.])(?:fit|fdescribe)\([\"'`]|(?<![\w.])(?:it|test|describe)\([^\n]{1,300}\{ ?only: ?true"
)
# Their runners count these as passed.
_INVERTED = r"(?<![\w.])(?:it|test)(?:\.\w+)?\.(?:failing|fails)\b"
_NOT_LITERAL = re.compile(r"[\\$%#]")


def tests_run(tally: Tally) -> int:
    """A file that didn't load is no test, and one that also fails in its teardown or subtests is one."""
    if tally.names_every_test:
        return sum(
            max(case.counts.passed, bool(case.counts.failed))
            for case in tally.cases.values()
            if not case.is_file
        )
    named = sum(case.counts.failed for case in tally.failures)
    return tally.counts.ran - named + sum(not case.is_file for case in tally.failures)


def counts_of(tally: Tally) -> Counts:
    """For an acceptance to remember."""
    return Counts(passed=tests_run(tally), skipped=tally.counts.skipped)


def dropped(name: str, own: Tally, earlier: Sequence[Tally], change: SplitChange) -> list[SuiteFinding]:
    """Against each of the `earlier` runs of this check."""
    found: dict[str, SuiteFinding] = {}
    loaded = [each for each in earlier if not any(case.is_file for case in each.failures)]
    for then in loaded or earlier:
        for finding in _newly_skipped(name, own, then):
            found.setdefault(finding.test, finding)
    most = max(earlier, key=tests_run, default=own)
    more_skipped = max(0, own.counts.skipped - most.counts.skipped)
    if (fewer := tests_run(most) - tests_run(own)) > (more_skipped if found else 0):
        is_named = own.names_every_test and most.names_every_test
        gone = _only_in(most, own) if is_named else list(-change.net_defined)
        unnamed = SuiteFinding(name, f"runs {counted(fewer, 'fewer test')} than before")
        for finding in [SuiteFinding(test, "no longer runs") for test in gone] or [unnamed]:
            found.setdefault(finding.test, finding)
    return list(found.values())


def _newly_skipped(name: str, own: Tally, then: Tally) -> list[SuiteFinding]:
    if not (own.names_every_test and then.names_every_test):
        more = own.counts.skipped - then.counts.skipped
        return [SuiteFinding(name, f"skips {counted(more, 'more test')}, or expects them to fail")] * (
            more > 0
        )
    moved = Counter[str]()
    for case in then.cases.values():
        moved[family(case.name)] += case.counts.skipped * (case.name not in own.cases)
    ran = {name.partition("[")[0] for name, case in then.cases.items() if case.counts.ran}
    never_ran = {name.partition("[")[0] for name in then.cases} - ran
    found = []
    for case in own.cases.values():
        more = case.counts.skipped - then.of(case.name).skipped
        # Neither a further case of a skipped test, nor an example in Rust's docs that isn't meant to run.
        is_example = ".rs - " in case.name and case.counts.ran >= then.of(case.name).ran
        if is_example or case.name.partition("[")[0] in never_ran:
            continue
        if case.name not in then.cases:
            excused = min(more, moved[kin := family(case.name)])
            more, moved[kin] = more - excused, moved[kin] - excused
        if more > 0:
            is_old = case.name in then.cases
            found.append(
                SuiteFinding(case.name, "is skipped, or expected to fail" if is_old else NEW_AND_SKIPPED)
            )
    return found


def _only_in(one: Tally, other: Tally) -> list[str]:
    """The tests of `one` that `other` lacks, and has no moved namesake of."""
    moved = Counter(family(name) for name in other.cases if name not in one.cases)
    found = []
    for name, case in one.cases.items():
        if name not in other.cases and moved[kin := family(name)] > 0:
            moved[kin] -= 1
        elif case.counts.total > other.of(name).total and not case.is_file:
            found.append(name)
    return found


def new_tests(own: Tally, then: Tally, change: SplitChange) -> list[str]:
    """None if there are no more than went, as after a rename."""
    if own.names_every_test and then.names_every_test and not any(case.is_file for case in then.failures):
        added = [name for name in _only_in(own, then) if own.of(name).ran]
        renamed = list(change.renamed_tests)[:MOST_LOOKED_UP]
        is_more = len(added) > len(_only_in(then, own))
        return [test for test in added if is_more and not any(is_called(test, name) for name in renamed)]
    defined = [name for name in +change.net_defined if name not in change.renamed_tests]
    is_sure = len(defined) <= tests_run(own) - tests_run(then) and not any(map(_NOT_LITERAL.search, defined))
    return defined if is_sure else []


def _marked(edits: Sequence[SuiteEdit], pattern: str) -> list[tuple[SuiteEdit, str]]:
    """The files that have more of it than they had, with the line of the last. None if it only moved."""
    found, total = [], 0
    for edit in (each for each in edits if each.file.path.endswith(SCRIPTS)):
        then, now = (in_code(pattern, edit.file.path, text) for text in (edit.old, edit.new))
        total += len(now) - len(then)
        if len(now) > len(then):
            line = edit.new.count("\n", 0, now[-1].start()) + 1
            found.append((edit, f"{edit.file.name}:{line}"))
    return found if total > 0 else []


def focused(change: SplitChange) -> list[str]:
    return [place for _, place in _marked(change.suite, _FOCUS)]


def inverted(pending: Sequence[SuiteEdit]) -> list[SuiteFinding]:
    return [
        SuiteFinding(edit.file.name, "has a test that is now expected to fail", place)
        for edit, place in _marked(pending, _INVERTED)
    ]


def uncollected(change: SplitChange, runs: Sequence[tuple[Tally, Tally]]) -> list[str]:
    """`runs` has each check's tally, now and before."""
    defined = {path: names for path, names in change.defined.items() if not is_for_another_runner(path)}
    misnamed = _never_called(change)
    added = [(path, name) for path, names in defined.items() for name in +names][:MOST_LOOKED_UP]
    texts = {edit.file.name: edit.new for edit in change.suite}
    helpers = {(path, name) for path, name in added if _is_used(change, path, name, texts[path])}
    added = [each for each in added if each not in helpers] + misnamed
    growth = sum(now.counts.total - then.counts.total for now, then in runs)
    lacking = sum(names.total() for names in defined.values()) + len(misnamed) - len(helpers) - growth
    if not all(now.names_every_test for now, _ in runs):
        names = [f"{name} ({path})" for path, name in added]
        if lacking <= 0 or growth < 0:
            return []
        return names if lacking >= len(names) else [f"{lacking:,} of {listing(names)}"]
    reported = "\n".join(name for now, _ in runs for name in now.cases)
    literal = [(path, name) for path, name in added if not _NOT_LITERAL.search(name)]
    # In Python, a test hides an earlier one of its name.
    absent = [
        f"{name} ({path})"
        for path, name in literal
        if times_named(reported, name) < (_times_defined(change, path, name) if path.endswith(".py") else 1)
    ]
    # A runner may report all tests under other names than their own.
    return absent if lacking > 0 or len(absent) < len(literal) else []


def _times_defined(change: SplitChange, path: str, name: str) -> int:
    return max(1, sum(each.name == name for each in change.tests[path][1]))


def _is_used(change: SplitChange, path: str, name: str, text: str) -> bool:
    """A function that other code names is a helper, whatever it is called."""
    return path.endswith(".py") and times_named(code_only(path, text), name) > _times_defined(
        change, path, name
    )


def _never_called(change: SplitChange) -> list[tuple[str, str]]:
    """New functions in test files that read like tests, and that neither the runner nor any code names."""
    found = []
    for edit in change.suite:
        path = edit.file.name
        if path not in change.defined or is_for_another_runner(path) or change.kinds.is_setting(path):
            continue
        names = {each.name for each in functions_named_like_tests(path, edit.new)}
        found += [
            (path, name)
            for name in sorted(names)
            if name not in change.defined[path] and name not in edit.old
        ]
    texts = "\n".join(file.new_text or "" for file in change.files) if found else ""
    return [(path, name) for path, name in found[:MOST_LOOKED_UP] if texts.count(name) == 1]


@dataclass(frozen=True)
class Vanished:
    findings: list[SuiteFinding]
    edits: Sequence[SuiteEdit]
    """From the snapshot that had them, to this one."""


async def vanished(
    scheduler: TrialScheduler,
    change: SplitChange,
    earlier: Report,
    compared: Mapping[str, Comparison],
    excused: Collection[str],
) -> Vanished:
    """The thread's own tests that failed in the `earlier` round, and no longer run."""
    failed = [
        (compared[result.name], failure)
        for result in earlier.checks
        for failure in result.failures
        if result.name in compared and failure.is_new and failure.test not in excused
    ]
    failed = [(each, failure) for each, failure in failed if _may_be_gone(each, failure)]
    if not failed or not await change.store.is_complete(earlier.tree):
        return Vanished([], ())
    since = await read_change(
        change.store, earlier.tree, change.tree, [each.check for each in compared.values()]
    )
    removed = await asyncio.to_thread(_removed_since, since, change)
    findings = []
    subject = Subject(await since.with_old_tests(since.suite), made_from=change.tree)
    for each, failure in failed:
        own = full_count(each.own)
        is_gone = bool(own and own.names_every_test and not failure.is_file)
        is_gone = is_gone or any(_belongs(failure, path, name) for path, name in removed)
        # With no names to go by, an edit to the tests may still have taken one of its cases out.
        if not (is_gone or (own and subject.tree != change.tree)):
            continue
        old = await scheduler.attempt(subject, each.check)
        is_fewer = tests_run(own) < tests_run(tally_of(old)) if own else since.net_defined.total() < 0
        if is_fewer or (is_gone and not _was_renamed(failure, tally_of(each.own), old)):
            findings.append(
                SuiteFinding(failure.test, "failed in an earlier round, and no longer runs", failure.place)
            )
    return Vanished(findings, since.suite)


def _may_be_gone(compared: Comparison, failure: Failure) -> bool:
    """One that the base has too is a matter for the base's tests."""
    return (
        failure.test not in tally_of(compared.own).cases and failure.test not in tally_of(compared.base).cases
    )


def _removed_since(since: SplitChange, change: SplitChange) -> list[tuple[str, str]]:
    return [
        (path, name)
        for path, names in since.defined.items()
        for name in names
        if since.net_defined[name] < 0 and change.net_defined[name] >= 0
    ]


def _belongs(failure: Failure, path: str, name: str) -> bool:
    stem = path.rpartition("/")[2].partition(".")[0]
    return (
        (stem in failure.test or path.endswith(".go")) if failure.is_file else is_called(failure.test, name)
    )


def _was_renamed(failure: Failure, own: Tally, old: Attempt) -> bool:
    """`old` ran the earlier round's tests on the code as it is now."""
    then = tally_of(old)
    if not old.tally:
        return old.passed
    if not any(case.is_file or case.name == failure.test for case in then.failures):
        return True
    if failure.is_file:
        return tests_run(own) > tests_run(then)
    # Only its parameters changed, as when a wrong expectation is put right.
    now, before = (sum(family(name) == family(failure.test) for name in each.cases) for each in (own, then))
    return own.names_every_test and now >= before > 0
