"""Do the base's own tests pass on the change? They run as the base has them, or as a person accepted them."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from core.checks.change.change import SplitChange
from core.checks.change.files import SuiteEdit, configures_linters
from core.checks.change.languages import is_called
from core.checks.judging import flakiness, lint
from core.checks.judging.comparison import MOST_FAILURES, Comparison, tally_of
from core.checks.judging.load_probe import LoadProbe, running_code
from core.checks.running.attempts import Attempt
from core.checks.running.scheduler import Attempts, TrialScheduler
from core.checks.running.trials import Subject
from core.config.checks import Check, JourneyCheck
from core.errors import WorkspaceError
from core.sessions.events import ChangedTestsAccepted
from core.sessions.verdicts import Counts, Verdict
from core.text import headline

LONGEST_MESSAGE = 150
LONG_SECONDS = 10
_UNDER_THRESHOLD = re.compile(r"(?i)coverage[^\n]{0,100}(?:threshold|not met|not reached|less than|not meet)")


@dataclass(frozen=True)
class SuiteFinding:
    """A test that a person would have to accept the change to."""

    test: str
    text: str
    place: str = ""


@dataclass(frozen=True)
class BaseTests:
    scheduler: TrialScheduler
    change: SplitChange
    acceptances: Sequence[ChangedTestsAccepted]
    checks: Sequence[Check]

    @cached_property
    def _contents(self) -> set[tuple[str, str]]:
        return {(edit.file.name, edit.digest) for edit in self.change.suite}

    @cached_property
    def pending(self) -> list[SuiteEdit]:
        """The edits to tests that nobody has accepted."""
        accepted = {pair for each in self.acceptances for pair in each.changes.files.items()}
        return [edit for edit in self.change.suite if (edit.file.name, edit.digest) not in accepted]

    @cached_property
    def in_force(self) -> list[ChangedTestsAccepted]:
        """The acceptances of which some file is still as it was accepted."""
        return [
            each
            for each in self.acceptances
            if self._contents & {*each.changes.files.items()} or not each.changes.files
        ]

    def accepted_counts(self, check: Check) -> Counts | None:
        """What it ran when the tests were last accepted, if all of those files are still so."""
        whole = (
            each.changes
            for each in reversed(self.in_force)
            if self._contents >= {*each.changes.files.items()}
        )
        return next((each.counts[check.name] for each in whole if check.name in each.counts), None)

    async def run(self) -> tuple[Subject, Attempts]:
        checks, trials = [check for check in self.checks if not check.lint], self.scheduler.trials
        subject, old = await self._with_old(self.pending, checks)
        if (
            any(map(_did_not_load, old.values()))
            and (await trials.plan_for(self.change.tree)).needs != trials.plan.needs
        ):
            # They may need a package that the change has dropped.
            as_before = replace(subject, made_from=trials.base.commit)
            again = await self.scheduler.attempts(as_before, [check for check in checks if check.name in old])
            if not any(each.problem or _did_not_load(each) for each in again.values()):
                return as_before, again
        return subject, old

    async def _with_old(
        self, edits: Sequence[SuiteEdit], checks: Sequence[Check]
    ) -> tuple[Subject, Attempts]:
        """No attempts if the change has those files just so."""
        tree = await self.change.with_old_tests(edits) if checks else self.change.tree
        wanted = [
            check for check in checks if tree != self.change.tree and not isinstance(check, JourneyCheck)
        ]
        subject = Subject(tree, made_from=self.change.tree)
        return subject, await self.scheduler.attempts(subject, wanted)

    async def judge(
        self, commands: Mapping[str, Comparison]
    ) -> tuple[Attempts, list[SuiteFinding], dict[str, Comparison]]:
        """Their attempts, those of them that fail, and the checks in which one failed by chance."""
        subject, old = await self.run()
        if await self._settings_hide_the_change(subject, old):
            tests = [edit for edit in self.pending if edit.holds_code or self.change.kinds.is_test(edit.file)]
            subject, old = await self._with_old(tests, [check for check in self.checks if check.name in old])
        findings, revised = await asyncio.to_thread(self._beyond_putting_back), {}
        for name in (name for name in commands if name in old):
            if isinstance(outcome := await self._findings(subject, old[name], commands[name]), Comparison):
                revised[name] = outcome
            else:
                findings += outcome
        return old, findings + await self._lint_findings(), revised

    async def _settings_hide_the_change(self, subject: Subject, old: Attempts) -> bool:
        """As when the old settings have the tests load an installed copy, and the change mends that."""
        edited = [file for file in self.change.sources if file.old]
        are_tests = {self.change.kinds.is_test(edit.file) for edit in self.pending if not edit.holds_code}
        if not (edited and old and are_tests == {True, False} and all(each.passed for each in old.values())):
            return False
        if not await asyncio.to_thread(self.change.edited_tests, self.pending):
            return False
        checks = running_code([check for check in self.checks if check.name in old])
        return not await LoadProbe(self.scheduler, self.change, checks, subject.tree).loads_any(edited, old)

    def _beyond_putting_back(self) -> list[SuiteFinding]:
        """Tests in a source file that is gone are unchanged only if another has them as they were."""
        gone = [edit for edit in self.pending if edit.holds_code and not edit.file.new]
        edited = self.change.edited_tests(gone)
        return [
            SuiteFinding(test, "was edited or removed along with its file", path) for path, test in edited
        ]

    async def _findings(
        self, subject: Subject, old: Attempt, compared: Comparison
    ) -> list[SuiteFinding] | Comparison:
        """`old` ran the base's tests. If they failed by chance, a comparison says whose fault that is."""
        check, own = compared.check, compared.own
        if old.problem and not old.is_cut_off:
            if all(each.tally and not each.tally.counts.ran for each in (old, compared.base)):
                return []
            if not (old.is_final or compared.base.problem):
                raise WorkspaceError(old.problem)
            return [SuiteFinding(check.name, f"gives no result in its original form. {old.problem}")]
        failing = Comparison(check, old, own)
        if not (failing.newly_fails or old.is_cut_off) or self._only_cover_less(old):
            return []
        if old.seconds < LONG_SECONDS or not await asyncio.to_thread(self._were_edited, failing):
            against_base = Comparison(check, old, compared.base)
            if against_base.newly_fails and await flakiness.rerun(self.scheduler, subject, failing):
                return await flakiness.blame(self.scheduler, against_base, own)
        if old.is_cut_off:
            running = f" It was running {old.running}." * bool(old.running)
            return [
                SuiteFinding(
                    check.name, f"doesn't finish in its original form. {old.problem}{running}", old.running
                )
            ]
        return [
            SuiteFinding(case.name, _fails(case.message, is_file=case.is_file), case.place)
            for case in failing.new_failures
        ] or [self._from_log(check, old)]

    def _from_log(self, check: Check, old: Attempt) -> SuiteFinding:
        """With no test named, the line that mentions an edited file says the most."""
        lines, names = old.tail.split("\n"), [edit.file.name for edit in self.pending[:MOST_FAILURES]]
        telling = (line for line in lines if "error" in line.lower() and any(name in line for name in names))
        line = next(telling, lines[-1])
        return SuiteFinding(check.name, _fails(line, is_file=old.is_unbuilt), line)

    async def _lint_findings(self) -> list[SuiteFinding]:
        """Only their settings are put back, since the old tests needn't suit the new code's types."""
        settings = [edit for edit in self.pending if configures_linters(edit.file.path)]
        _, old = await self._with_old(settings, [check for check in self.checks if check.lint])
        objecting = [check for check in self.checks if check.name in old and not old[check.name].passed]
        findings = []
        for name, base in (await self.scheduler.attempts(self.scheduler.base, objecting)).items():
            result = lint.judge(name, old[name], base, self.change.renamed)
            if result and result.verdict is Verdict.FAILED:
                first = next(
                    (f"{each.place or each.test}: {each.message}" for each in result.failures), result.tail
                )
                said = f"objects with its original settings: {headline(first, LONGEST_MESSAGE)}"
                findings.append(SuiteFinding(name, said, " ".join(edit.file.name for edit in settings)))
        return findings

    def _only_cover_less(self, old: Attempt) -> bool:
        """The old tests can't cover the new code, which fails a run that has a threshold for that."""
        counts, kinds = tally_of(old).counts, self.change.kinds
        settings = [edit for edit in self.pending if not (edit.holds_code or kinds.is_test(edit.file))]
        is_lowered = any(re.search("(?i)cov|threshold|fail.under", edit.old) for edit in settings)
        return (
            bool(counts.passed and not counts.failed and _UNDER_THRESHOLD.search(old.tail)) and not is_lowered
        )

    def _were_edited(self, failing: Comparison) -> bool:
        """Then chance is no likely cause, and a long suite needn't run again."""
        names = {name for _, name in self.change.edited_tests(self.pending)}
        failures = failing.new_failures[:MOST_FAILURES]
        return all(case.is_file or any(is_called(case.name, name) for name in names) for case in failures)


def _did_not_load(attempt: Attempt) -> bool:
    return attempt.failed and (not attempt.tally or any(case.is_file for case in attempt.tally.failures))


def _fails(message: str, *, is_file: bool) -> str:
    how = "doesn't load" if is_file else "fails"
    said = headline(message, LONGEST_MESSAGE)
    return f"{how} in its original form{f': {said}' if said else ''}"
