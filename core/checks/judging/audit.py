"""Audits a pass: did the same tests run, and did they load the change? Further trials find out."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain

from core.checks.change.change import SplitChange
from core.checks.change.excerpts import Excerpts, without_repeats
from core.checks.change.files import ChangedFile, SuiteEdit, holds_tests, is_for_another_runner
from core.checks.change.languages import is_called
from core.checks.edits import Edits, listing
from core.checks.judging import measures, same_tests
from core.checks.judging.base_tests import BaseTests, SuiteFinding
from core.checks.judging.comparison import Comparison, full_count, tally_of
from core.checks.judging.load_probe import LoadProbe, running_code
from core.checks.parsers.cases import Tally
from core.checks.running.scheduler import Attempts, TrialScheduler
from core.config.checks import Check, JourneyCheck
from core.environment.manifests import digest
from core.sessions.events import ChangedTestsAccepted
from core.sessions.verdicts import Cause, ChangedTests, Evidence, Report

MOST_SHOWN_TESTS = 10
MOST_EARLIER_ROUNDS = 5
CHANGED = (
    "This result rests on tests that were edited, dropped or skipped. "
    "That is right if the behaviour was meant to change."
)
FOCUSED = "A test is focused with `only`, which leaves out the others: {}."
UNREACHED = "No check loaded the change. The result is the same with {} broken on purpose."


@dataclass(frozen=True)
class AuditResult:
    """Parts of a report."""

    cause: Cause | None = None
    reason: str = ""
    changed_tests: ChangedTests | None = None
    shown: Evidence = field(default_factory=Evidence)
    accepted_by: tuple[str, ...] = ()
    revised: dict[str, Comparison] = field(default_factory=dict)
    """Checks in which a further trial met a failure that comes and goes."""

    def withheld(self, cause: Cause, *sentences: str) -> "AuditResult":
        return replace(self, cause=cause, reason=" ".join(sentences))


@dataclass(frozen=True)
class PassAudit:
    scheduler: TrialScheduler
    change: SplitChange
    edits: Edits
    checks: Sequence[Check]
    earlier: Sequence[Report]
    """The thread's rounds that failed on other snapshots, oldest first."""
    acceptances: Sequence[ChangedTestsAccepted]

    @cached_property
    def _base_tests(self) -> BaseTests:
        return BaseTests(self.scheduler, self.change, self.acceptances, self.checks)

    @cached_property
    def _probe(self) -> LoadProbe:
        return LoadProbe(self.scheduler, self.change, running_code(self.checks))

    def start_ahead(self) -> None:
        self.scheduler.ahead(self._base_tests.run())
        if self.change.sources:
            self.scheduler.ahead(self._probe.spoiled(self.change.sources))

    async def run(self, compared: Mapping[str, Comparison]) -> AuditResult:
        """`compared` has every check but the linters."""
        commands = {name: each for name, each in compared.items() if not isinstance(each.check, JourneyCheck)}
        self.start_ahead()
        old, failing, revised = await self._base_tests.judge(commands)
        if any(each.newly_fails for each in revised.values()):
            return AuditResult(revised=revised)
        new, dropped, missing = await asyncio.to_thread(self._count, commands, old)
        unreached, evidence = await self._evidence(compared, old, new)
        missing += await self._unloaded_tests(commands)
        names = tuple({actor.name: None for each in self._base_tests.in_force for actor in each.by})
        result = AuditResult(shown=evidence, accepted_by=names, revised=revised)

        if focused := await asyncio.to_thread(same_tests.focused, self.change):
            return result.withheld(Cause.TESTS_MISSING, FOCUSED.format(listing(focused)))
        # An acceptance can't make up for missing tests, but the base's failing ones are the greater news.
        if missing and not failing:
            return result.withheld(Cause.TESTS_MISSING, *missing)
        if changed := await self._changed_tests([*failing, *dropped], commands):
            return replace(result.withheld(Cause.TESTS_CHANGED, CHANGED, *missing), changed_tests=changed)
        if unreached and len(unreached) == len(self.change.sources):
            reason = UNREACHED.format(listing([file.name for file in unreached]))
            return result.withheld(Cause.NOT_EXERCISED, reason, self._probe.likely_cause(unreached))
        return result

    async def _evidence(
        self, compared: Mapping[str, Comparison], old: Attempts, new: Mapping[Check, Sequence[str]]
    ) -> tuple[list[ChangedFile], Evidence]:
        """With the source files that no check loaded."""
        own = {name: each.own for name, each in compared.items()}
        manifests = (await self.scheduler.trials.plan_for(self.change.tree)).manifests.files
        self.scheduler.ahead(measures.failing_without(self.scheduler, self.change, new, manifests))
        unreached = await self._probe.unreached(self.change.sources, own)
        failing = await measures.failing_without(self.scheduler, self.change, new, manifests)
        # A test that was accepted in another form says nothing of what failed before.
        comparable = {} if self._base_tests.in_force else compared
        mended = [
            await measures.mended(self.scheduler, each, old.get(name, each.own))
            for name, each in comparable.items()
        ]

        def put_together() -> Evidence:
            return Evidence(
                mended=measures.names([*chain(*mended)]),
                new_tests=measures.names([*chain(*new.values())]),
                failing_without=None if failing is None else measures.names(failing),
                lines_not_run=measures.lines_not_run(own.values(), self.edits, self.change),
                files_not_reached=measures.names([file.name for file in unreached]),
            )

        return unreached, await asyncio.to_thread(put_together)

    def _earlier_tallies(self, compared: Comparison, old: Attempts) -> list[Tally]:
        """What the check's own run must measure up to."""
        attempt, tests = old.get(compared.check.name), self._base_tests
        tallies = [full_count(attempt) if attempt else None]
        if accepted := tests.accepted_counts(compared.check):
            tallies.append(Tally(counts=accepted))
        elif not (tests.in_force and attempt):
            tallies.append(full_count(compared.base))
        return list(filter(None, tallies))

    def _count(
        self, commands: Mapping[str, Comparison], old: Attempts
    ) -> tuple[dict[Check, list[str]], list[SuiteFinding], list[str]]:
        """Each check's new tests, the tests that were dropped, and sentences on those that never ran."""
        new, dropped, missing = {}, same_tests.inverted(self._base_tests.pending), []
        runs = {}
        for name, each in commands.items():
            if not (own := full_count(each.own)):
                continue
            earlier = self._earlier_tallies(each, old)
            dropped += same_tests.dropped(name, own, earlier, self.change)
            dropped += self._dropped_by_code(each, old)
            # Where the base's tests load only with the change, that run knows what tests it has.
            known = [tally_of(each.base), *(() if self._base_tests.in_force else earlier)]
            runs[name] = (own, max(known, key=same_tests.tests_run))
            if self.change.suite and (tests := same_tests.new_tests(*runs[name], self.change)):
                new[each.check] = tests
        if not runs and self.change.net_defined.total() < 0:
            pending = {name for _, name in self.change.edited_tests(self._base_tests.pending)}
            dropped += [
                SuiteFinding(name, "was removed") for name in -self.change.net_defined if name in pending
            ]
        is_counted = runs and all(each.check.name in runs for each in self._running(commands))
        if is_counted and (names := same_tests.uncollected(self.change, list(runs.values()))):
            missing.append(f"New tests that no check collected, so they never ran: {listing(names)}.")
        if dropped and not self._base_tests.pending:
            missing.append(f"No test was edited, and yet {listing([f'{e.test} {e.text}' for e in dropped])}.")
        return new, dropped, missing

    def _dropped_by_code(self, compared: Comparison, old: Attempts) -> list[SuiteFinding]:
        """Cases that the base's tests no longer run on the changed code. New tests would hide that."""
        attempt, base = old.get(compared.check.name), full_count(compared.base)
        if (
            not (attempt and attempt.passed and base and (now := full_count(attempt)))
            or self._base_tests.in_force
        ):
            return []
        return same_tests.dropped(compared.check.name, now, [base], self.change)

    def _running(self, commands: Mapping[str, Comparison]) -> list[Comparison]:
        return [commands[check.name] for check in self._probe.checks if check.name in commands]

    async def _unloaded_tests(self, commands: Mapping[str, Comparison]) -> list[str]:
        """New files of tests are spoiled too, where no runner's count could say that they ran."""
        running = self._running(commands)
        if all(full_count(each.own) for each in running):
            return []
        added = [edit.file for edit in self.change.suite if not edit.file.old and edit.is_whole]
        added = [file for file in added if not is_for_another_runner(file.path) and holds_tests(file)]
        probe = LoadProbe(self.scheduler, self.change, [each.check for each in running])
        files = await probe.unreached(added, {name: each.own for name, each in commands.items()})
        return [f"No check loaded these new tests: {listing([file.name for file in files])}."] * bool(files)

    async def _changed_tests(
        self, findings: Sequence[SuiteFinding], commands: Mapping[str, Comparison]
    ) -> ChangedTests | None:
        pending = self._base_tests.pending
        found: dict[str, tuple[SuiteFinding, Sequence[SuiteEdit]]] = {}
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
        # An acceptance covers whole files, so the card names the other tests that were edited in them.
        named = "\n".join(found)
        for path, test in (await asyncio.to_thread(self.change.edited_tests, pending))[
            : same_tests.MOST_LOOKED_UP
        ]:
            if not is_called(named, test):
                found[test] = (SuiteFinding(test, "was edited too", path), pending)
        files = {edit.file.name: edit.digest for edit in self.change.suite}
        counts = {
            name: same_tests.counts_of(own)
            for name, each in commands.items()
            if (own := full_count(each.own))
        }

        def describe() -> ChangedTests:
            secrets = self.scheduler.trials.secrets
            excerpts = {id(edits): Excerpts(edits, secrets) for _, edits in found.values()}
            first = list(found.values())[:MOST_SHOWN_TESTS]
            return ChangedTests(
                id=digest(files, counts, gone)[:32],
                tests=without_repeats(
                    excerpts[id(edits)].of(each.test, each.text, each.place) for each, edits in first
                ),
                count=len(found),
                files=files,
                counts=counts,
                vanished=tuple(gone),
            )

        return await asyncio.to_thread(describe)
