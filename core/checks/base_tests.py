"""Do the base's own tests pass on the change? They run as the base has them, or as a person accepted them."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from core.checks import flakiness, lint
from core.checks.attempts import Attempt
from core.checks.change.change import Change
from core.checks.change.excerpts import is_called
from core.checks.change.files import SuiteEdit
from core.checks.change.languages import definitions
from core.checks.comparison import MOST_FAILURES, Comparison
from core.checks.scheduler import Attempts, Scheduler
from core.checks.trials import Subject
from core.config.checks import Check, JourneyCheck
from core.errors import WorkspaceError
from core.sessions.verdicts import ChangedTestsAccepted, Counts, Verdict
from core.text import headline

LONGEST_MESSAGE = 150
LONG_SECONDS = 10


@dataclass(frozen=True)
class Finding:
    """A test that a person would have to accept the change to."""

    test: str
    text: str
    place: str = ""


@dataclass(frozen=True)
class BaseTests:
    scheduler: Scheduler
    change: Change
    acceptances: Sequence[ChangedTestsAccepted]
    checks: Sequence[Check]

    @cached_property
    def pending(self) -> list[SuiteEdit]:
        """The edits to tests that nobody has accepted."""
        accepted = {pair for each in self.acceptances for pair in each.changes.files.items()}
        return [edit for edit in self.change.suite if (edit.file.name, edit.digest) not in accepted]

    @cached_property
    def in_force(self) -> list[ChangedTestsAccepted]:
        """The acceptances of which some file is still as it was accepted."""
        now = {(edit.file.name, edit.digest) for edit in self.change.suite}
        return [
            each for each in self.acceptances if now & {*each.changes.files.items()} or not each.changes.files
        ]

    def accepted_counts(self, check: Check) -> Counts | None:
        """What it ran when the tests were last accepted, if all of those files are still so."""
        now = {(edit.file.name, edit.digest) for edit in self.change.suite}
        whole = (each.changes for each in reversed(self.in_force) if now >= {*each.changes.files.items()})
        return next((each.counts[check.name] for each in whole if check.name in each.counts), None)

    async def run(self) -> tuple[Subject, Attempts]:
        """No attempts if the change has the tests just so."""
        tree = await self.change.with_old_tests(self.pending)
        subject, kinds = Subject(tree, made_from=self.change.tree), self.change.kinds
        # A linter would only find that the old tests don't suit the new code.
        has_settings = any(not kinds.is_test(edit.file.path) and not edit.holds_code for edit in self.pending)
        checks = [c for c in self.checks if not isinstance(c, JourneyCheck) and (has_settings or not c.lint)]
        return subject, await self.scheduler.attempts(subject, checks if tree != self.change.tree else [])

    async def judge(
        self, commands: Mapping[str, Comparison], base: Attempts
    ) -> tuple[Attempts, list[Finding], dict[str, Comparison]]:
        """Their attempts, those of them that fail, and the checks in which one failed by chance."""
        subject, old = await self.run()
        findings, revised = self._lint_findings(old, base), {}
        for name in (name for name in commands if name in old):
            if isinstance(outcome := await self._findings(subject, old[name], commands[name]), Comparison):
                revised[name] = outcome
            else:
                findings += outcome
        return old, findings, revised

    async def _findings(
        self, subject: Subject, old: Attempt, compared: Comparison
    ) -> list[Finding] | Comparison:
        """`old` ran the base's tests. If they failed by chance, a comparison says whose fault that is."""
        check, own = compared.check, compared.own
        if old.problem and not old.is_cut_off:
            if compared.base.problem:
                return []
            if not old.is_final:
                raise WorkspaceError(old.problem)
            return [Finding(check.name, f"gives no result in its original form. {old.problem}")]
        if not (failing := Comparison(check, old, own)).newly_fails:
            return []
        if old.seconds < LONG_SECONDS or not await asyncio.to_thread(self._were_edited, failing):
            against_base = Comparison(check, old, compared.base)
            if against_base.newly_fails and await flakiness.rerun(self.scheduler, subject, failing):
                return await flakiness.blame(self.scheduler, against_base, own)
        if old.is_cut_off:
            return [Finding(old.running or check.name, f"doesn't finish in its original form. {old.problem}")]
        return [
            Finding(case.name, _fails(case.message, is_file=case.is_file), case.place)
            for case in failing.new_failures
        ] or [Finding(check.name, _fails(old.tail.rpartition("\n")[2], is_file=old.is_unbuilt))]

    def _lint_findings(self, old: Attempts, base: Mapping[str, Attempt]) -> list[Finding]:
        """For linters that are content with the change's settings."""
        linters = (check.name for check in self.checks if check.lint and check.name in old)
        results = (lint.judge(name, old[name], base[name], self.change.renamed) for name in linters)
        return [
            Finding(
                result.name, f"objects with the base commit's settings: {headline(first, LONGEST_MESSAGE)}"
            )
            for result in results
            if result and result.verdict is Verdict.FAILED
            for first in [next((f"{e.place or e.test}: {e.message}" for e in result.failures), result.tail)]
        ]

    def _were_edited(self, failing: Comparison) -> bool:
        """Then chance is no likely cause, and a long suite needn't run again."""
        names = {each.name for edit in self.pending for each in definitions(edit.file.path, edit.old)}
        failures = failing.new_failures[:MOST_FAILURES]
        return all(case.is_file or any(is_called(case.name, name) for name in names) for case in failures)


def _fails(message: str, *, is_file: bool) -> str:
    how = "doesn't load" if is_file else "fails"
    said = headline(message, LONGEST_MESSAGE)
    return f"{how} in its original form{f': {said}' if said else ''}"
