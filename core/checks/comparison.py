"""Judges one check by setting the snapshot's attempt beside the base's."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from core.checks.attempts import Attempt
from core.checks.cases import NO_TESTS, Case, Tally, is_within
from core.checks.control import doubt_from
from core.checks.edits import Edits, listing
from core.sessions.verdicts import CheckResult, Failure, Remedy, Verdict
from core.text import headline

MOST_FAILURES = 20
FEWEST_ALIKE = 5
LONGEST_CAUSE = 200
_MISSING_MODULE = re.compile(r"(?:No module named|Cannot find (?:module|package)) \S{1,100}")


@dataclass(frozen=True)
class Comparison:
    name: str
    own: Attempt
    base: Attempt
    edits: Edits
    caught: Sequence[CheckResult] = ()
    """How this check failed on the thread's earlier snapshots."""
    is_flaky: bool = False
    control: Attempt | None = None
    """The snapshot again, with the base's version of every file that configures the checks."""

    @property
    def newly_fails(self) -> bool:
        if not self.own.failed or (self.own.is_unbuilt and self.base.is_unbuilt):
            return False
        if self.own.is_unbuilt:
            return True
        if not self.base.failed or self.own.exit_code != self.base.exit_code:
            return True
        if self._now.counts.failed > self._then.counts.failed:
            return True
        if failures := self._now.failures:
            return any(map(self._is_new, failures))
        # With no test to go by, it is an old failure only if it says nothing that the base didn't.
        if self.own.lines is None or self.base.lines is None:
            return True
        return bool(Counter(self.own.lines) - Counter(self.base.lines))

    def result(self) -> CheckResult:
        verdict, reason = self._verdict()
        failures = sorted(self._now.failures, key=self._is_new, reverse=True)[:MOST_FAILURES]
        return CheckResult(
            name=self.name,
            verdict=verdict,
            reason=reason,
            counts=self.own.tally and self.own.tally.counts,
            exit_code=self.own.exit_code,
            seconds=self.own.seconds,
            is_flaky=self.is_flaky,
            failures=tuple(
                Failure(test=case.name, place=case.place, message=case.message, is_new=self._is_new(case))
                for case in failures
            ),
            tail=self.own.tail if self.own.failed else "",
            log_id=self.own.log_id,
            shots=self.own.shots,
        )

    @property
    def remedy(self) -> Remedy | None:
        is_broken = not self.newly_fails and (
            self.own.is_unbuilt or self._missing_module() or self._common_failure()
        )
        return Remedy.SETUP if is_broken else self.own.remedy

    def callouts(self) -> list[str]:
        said = self._flakiness()
        if not self.base.is_final and not self.own.problem:
            said.append(f"{self.name} couldn't be compared with the base commit. {self.base.problem}")
        # What no longer builds or loads takes its tests with it, and is reported as a failure already.
        unloaded = not self.own.tally or any(case.is_file for case in self._now.failures)
        if self.own.is_final and not (unloaded and self.newly_fails):
            explained = [] if self.newly_fails or self.own.problem else self._accused()
            if gone := [name for name in self._gone() if name not in explained]:
                said.append(f"Tests that ran on the base commit and no longer do: {listing(gone)}.")
            elif (fewer := self._then.counts.ran - self._now.counts.ran) > len(explained):
                said.append(f"Tests that ran in {self.name}: {fewer:,} fewer than on the base commit.")
        return said

    def _flakiness(self) -> list[str]:
        flaky = f"{self.name} is flaky: it failed, then didn't in a fresh checkout of the same files."
        return [flaky] if self.is_flaky else []

    @property
    def _now(self) -> Tally:
        return self.own.tally or NO_TESTS

    @property
    def _then(self) -> Tally:
        return self.base.tally or NO_TESTS

    @property
    def _names_all(self) -> bool:
        return self._now.names_every_test and self._then.names_every_test

    def _is_new(self, case: Case) -> bool:
        return case.counts.failed > self._then.of(case.name).failed

    def _verdict(self) -> tuple[Verdict, str]:
        if self.newly_fails:
            return Verdict.FAILED, "The build failed." if self.own.is_unbuilt else ""
        if self.own.is_unbuilt:
            return Verdict.UNVERIFIED, "The build fails, on the base commit too."
        if reason := self.own.problem or self._doubt():
            return Verdict.UNVERIFIED, reason
        return Verdict.NO_NEW_FAILURES if self.own.failed else Verdict.PASSED, ""

    def _doubt(self) -> str:
        if dodged := self._dodged():
            return f"Tests that failed on the base commit were deleted or skipped: {listing(dodged)}."
        if buried := self._buried():
            return f"Tests that failed in an earlier round were deleted or skipped: {listing(buried)}."
        if silenced := self._silenced():
            return (
                f"Tests that ran on the base commit are now skipped or expected to fail: {listing(silenced)}."
            )
        if not self._names_all and self._runs_fewer() and self._skips_more():
            return "Fewer tests run than on the base commit, and more are skipped or expected to fail."
        if self._then.counts.ran and (not self.own.tally or self.base.has_summary > self.own.has_summary):
            return "The test runner didn't finish with its summary, as it does on the base commit."
        if self._then.counts.failed > len(self._then.failures) and self._runs_fewer():
            return "Tests failed on the base commit, and fewer tests run now."
        if not self.base.is_final and self.edits.edited_tests:
            return "Tests were edited, and without the base commit's result I can't tell which were removed."
        if missing := self._missing_module():
            return f"No test could be loaded ({missing}). The project's setup must install what it needs."
        if common := self._common_failure():
            return (
                f"Most tests fail alike, on the base commit too ({common}). "
                "The environment may lack a server or a setting that they need."
            )
        return doubt_from(self.control, self.own, self.base, self.edits) if self.control else ""

    def _missing_module(self) -> str:
        missing = _MISSING_MODULE.search(self.own.tail)
        return missing[0] if missing and self.own.failed and not self._now.counts.passed else ""

    def _common_failure(self) -> str:
        """Tests that all stop at one obstacle would fail just so on broken code."""
        messages = Counter(headline(case.message, LONGEST_CAUSE) for case in self._now.failures)
        message, times = next(iter(messages.most_common(1)), ("", 0))
        return message if times >= FEWEST_ALIKE and 2 * times > self._now.counts.ran else ""

    def _runs_fewer(self) -> bool:
        return self._now.counts.ran < self._then.counts.ran

    def _skips_more(self) -> bool:
        return self._now.counts.skipped > self._then.counts.skipped

    def _accused(self) -> list[str]:
        """The tests that the verdict's reason names."""
        return self._dodged() or self._buried() or self._silenced()

    def _dodged(self) -> list[str]:
        """The base's failing tests that no longer run."""
        failed = [case.name for case in self._then.failures]
        if self._names_all:
            gone = set(self._gone())
            return [name for name in failed if name in gone]
        hidden = self._runs_fewer() or self._skips_more()
        return [name for name in failed if not self._now.of(name).ran and (hidden or self.edits.drops(name))]

    def _buried(self) -> list[str]:
        """The base's tests that the change broke, and that then went with no other taking their place."""
        failed = {
            failure.test
            for result in self.caught
            if result.counts and (self._runs_fewer() or self._now.counts.ran < result.counts.ran)
            for failure in result.failures
        }
        if self._names_all:
            return [name for name in self._gone() if is_within(name, failed)]
        return sorted(filter(self.edits.drops, failed))

    def _silenced(self) -> list[str]:
        return [name for name in self._gone() if self._now.of(name).skipped > self._then.of(name).skipped]

    def _gone(self) -> list[str]:
        if not self._names_all:
            return []
        return [
            name
            for name, case in self._then.cases.items()
            if self._now.of(name).ran < case.counts.ran and not (case.is_file and self._loads_now(name))
        ]

    def _loads_now(self, file: str) -> bool:
        fresh = [
            name for name, case in self._now.cases.items() if case.counts.ran and name not in self._then.cases
        ]
        if any(is_within(name, {file}) for name in fresh):
            return True
        # Node doesn't say which file a test is in.
        return bool(fresh) and file.endswith(("js", "ts")) and file not in self.edits.edited_tests
