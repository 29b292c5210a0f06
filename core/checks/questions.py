"""For checks with no new failure: whether that means anything. Each question is answered by a trial."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain

from core.checks import same_tests, shown
from core.checks.base_tests import BaseTests, Finding
from core.checks.cases import Tally
from core.checks.change.change import Change
from core.checks.change.excerpts import Excerpts
from core.checks.change.files import ChangedFile, SuiteEdit
from core.checks.change.kinds import is_for_another_runner, is_named_as_test
from core.checks.change.languages import definitions
from core.checks.comparison import Comparison, tally_of
from core.checks.edits import Edits, listing
from core.checks.reach import Reach, running_code
from core.checks.scheduler import Attempts, Scheduler
from core.config.checks import Check, JourneyCheck
from core.environment.manifests import digest
from core.sessions.verdicts import Cause, ChangedTests, ChangedTestsAccepted, Evidence, Report

MOST_SHOWN_TESTS = 10
MOST_EARLIER_ROUNDS = 5
CHANGED = (
    "This result rests on tests that were edited or dropped. "
    "That is right if the behaviour was meant to change."
)
FOCUSED = "A test is focused with `only`, which leaves out the others: {}."
UNREACHED = "No check loaded the change: they do just as well with {} broken on purpose."


@dataclass(frozen=True)
class Answers:
    """Parts of a report."""

    cause: Cause | None = None
    reason: str = ""
    changed_tests: ChangedTests | None = None
    shown: Evidence = field(default_factory=Evidence)
    accepted_by: tuple[str, ...] = ()
    revised: dict[str, Comparison] = field(default_factory=dict)
    """Checks in which a further trial met a failure that comes and goes."""

    def withheld(self, cause: Cause, *sentences: str) -> "Answers":
        return replace(self, cause=cause, reason=" ".join(sentences))


@dataclass(frozen=True)
class Questions:
    scheduler: Scheduler
    change: Change
    edits: Edits
    checks: Sequence[Check]
    earlier: Sequence[Report]
    """The thread's rounds that failed on other snapshots, oldest first."""
    acceptances: Sequence[ChangedTestsAccepted]

    @cached_property
    def _base_tests(self) -> BaseTests:
        return BaseTests(self.scheduler, self.change, self.acceptances, self.checks)

    @cached_property
    def _reach(self) -> Reach:
        return Reach(self.scheduler, self.change, running_code(self.checks))

    def start_ahead(self) -> None:
        self.scheduler.ahead(self._base_tests.run())
        if self.change.sources:
            self.scheduler.ahead(self._reach.spoiled(self.change.sources))

    async def answer(self, compared: Mapping[str, Comparison], base: Attempts) -> Answers:
        """`compared` has every check but the linters."""
        commands = {name: each for name, each in compared.items() if not isinstance(each.check, JourneyCheck)}
        self.start_ahead()
        old, failing, revised = await self._base_tests.judge(commands, base)
        if any(each.newly_fails for each in revised.values()):
            return Answers(revised=revised)
        new, dropped, missing = await asyncio.to_thread(self._count, commands, old)
        unreached, evidence = await self._evidence(compared, old, new)
        missing += await self._unloaded_tests(commands, unreached)
        names = tuple({actor.name: None for each in self._base_tests.in_force for actor in each.by})
        answers = Answers(shown=evidence, accepted_by=names, revised=revised)

        if focused := await asyncio.to_thread(same_tests.focused, self.change):
            return answers.withheld(Cause.TESTS_MISSING, FOCUSED.format(listing(focused)))
        # An acceptance can't make up for missing tests, but the base's failing ones are the greater news.
        if missing and not failing:
            return answers.withheld(Cause.TESTS_MISSING, *missing)
        if changed := await self._changed_tests([*failing, *dropped], commands):
            return replace(answers.withheld(Cause.TESTS_CHANGED, CHANGED, *missing), changed_tests=changed)
        is_shown = evidence.mended.count or (evidence.failing_without and evidence.failing_without.count)
        if unreached and len(unreached) == len(self.change.sources) and not is_shown:
            reason = UNREACHED.format(listing([file.name for file in unreached]))
            return answers.withheld(Cause.NOT_EXERCISED, reason, self._reach.likely_cause(unreached))
        return answers

    async def _evidence(
        self, compared: Mapping[str, Comparison], old: Attempts, new: Mapping[Check, Sequence[str]]
    ) -> tuple[list[ChangedFile], Evidence]:
        """With the source files that no check loaded."""
        own = {name: each.own for name, each in compared.items()}
        manifests = (await self.scheduler.trials.plan_for(self.change.tree)).manifests.files
        self.scheduler.ahead(shown.failing_without(self.scheduler, self.change, new, manifests))
        unreached = await self._reach.unreached(self.change.sources, own)
        failing = await shown.failing_without(self.scheduler, self.change, new, manifests)

        def put_together() -> Evidence:
            mended = (shown.mended(each, old.get(name, each.own)) for name, each in compared.items())
            return Evidence(
                mended=shown.names([*chain(*mended)]),
                new_tests=shown.names([*chain(*new.values())]),
                failing_without=None if failing is None else shown.names(failing),
                lines_not_run=shown.lines_not_run(own.values(), self.edits, self.change),
                files_not_reached=shown.names([file.name for file in unreached]),
            )

        return unreached, await asyncio.to_thread(put_together)

    def _earlier_tallies(self, compared: Comparison, old: Attempts) -> list[Tally]:
        """What the check's own run must measure up to."""
        attempt, tests = old.get(compared.check.name), self._base_tests
        tallies = [attempt.tally if attempt and not attempt.is_cut_off else None]
        if accepted := tests.accepted_counts(compared.check):
            tallies.append(Tally(counts=accepted))
        elif not (tests.in_force and attempt):
            tallies.append(compared.base.tally)
        return list(filter(None, tallies))

    def _count(
        self, commands: Mapping[str, Comparison], old: Attempts
    ) -> tuple[dict[Check, list[str]], list[Finding], list[str]]:
        """Each check's new tests, the tests that were dropped, and sentences on those that never ran."""
        new, dropped, missing = {}, same_tests.inverted(self._base_tests.pending), []
        runs = {}
        for name, each in commands.items():
            if not (own := each.own.tally):
                continue
            earlier = self._earlier_tallies(each, old)
            dropped += same_tests.dropped(name, own, earlier, self.change)
            # Where the base's tests load only with the change, that run knows what tests it has.
            known = [tally_of(each.base), *(() if self._base_tests.in_force else earlier)]
            runs[name] = (own, max(known, key=same_tests.tests_run))
            if self.change.suite and (tests := same_tests.new_tests(*runs[name], self.change)):
                new[each.check] = tests
        is_counted = runs and all(each.check.name in runs for each in self._running(commands))
        if is_counted and (names := same_tests.uncollected(self.change, list(runs.values()))):
            missing.append(f"New tests that no check collected, so they never ran: {listing(names)}.")
        if dropped and not self._base_tests.pending:
            missing.append(f"No test was edited, and yet {listing([f'{e.test} {e.text}' for e in dropped])}.")
        return new, dropped, missing

    def _running(self, commands: Mapping[str, Comparison]) -> list[Comparison]:
        return [commands[check.name] for check in self._reach.checks if check.name in commands]

    async def _unloaded_tests(
        self, commands: Mapping[str, Comparison], unreached: Sequence[ChangedFile]
    ) -> list[str]:
        """New files of tests, where no runner's list of tests could say."""
        files = [file for file in unreached if not file.old and definitions(file.path, file.new_text or "")]
        if not all(each.own.tally for each in self._running(commands)):
            added = [
                file
                for file in self.change.files
                if not file.old and is_named_as_test(file.path) and not is_for_another_runner(file.path)
            ]
            reach = Reach(self.scheduler, self.change, [each.check for each in self._running(commands)])
            files += await reach.unreached(added, {name: each.own for name, each in commands.items()})
        return [f"No check loaded these new tests: {listing([file.name for file in files])}."] * bool(files)

    async def _changed_tests(
        self, findings: Sequence[Finding], commands: Mapping[str, Comparison]
    ) -> ChangedTests | None:
        pending = self._base_tests.pending
        found: dict[str, tuple[Finding, Sequence[SuiteEdit]]] = {}
        for finding in findings:
            found.setdefault(finding.test, (finding, pending))
        excused, gone = {test for each in self.acceptances for test in each.changes.vanished}, []
        for report in reversed(self.earlier[-MOST_EARLIER_ROUNDS:]):
            vanished = await same_tests.vanished(
                self.scheduler, self.change, report, commands, {*excused, *found}
            )
            found |= {each.test: (each, vanished.edits) for each in vanished.findings}
            gone += [each.test for each in vanished.findings]
        if not found:
            return None
        files = {edit.file.name: edit.digest for edit in self.change.suite}
        counts = {
            name: same_tests.counts_of(each.own.tally) for name, each in commands.items() if each.own.tally
        }

        def describe() -> ChangedTests:
            secrets = self.scheduler.trials.secrets
            excerpts = {id(edits): Excerpts(edits, secrets) for _, edits in found.values()}
            first = list(found.values())[:MOST_SHOWN_TESTS]
            return ChangedTests(
                id=digest(files, counts, gone)[:32],
                tests=tuple(
                    excerpts[id(edits)].of(each.test, each.text, each.place) for each, edits in first
                ),
                count=len(found),
                files=files,
                counts=counts,
                vanished=tuple(gone),
            )

        return await asyncio.to_thread(describe)
