"""Judges one check by setting the snapshot's attempt beside the base's."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from core.checks.parsers.cases import NO_TESTS, Case, Tally
from core.checks.running.attempts import Attempt
from core.config.checks import Check
from core.sessions.verdicts import CheckResult, Failure, Remedy, Verdict
from core.text import headline

MOST_FAILURES = 20
FEWEST_ALIKE = 5
LONGEST_CAUSE = 200
_NOT_LOADED = re.compile(
    r"(?:No module named|Cannot find (?:module|package)) \S{1,100}"
    r"|\w+ while loading conftest|could not compile \S+"
)
_BUG = re.compile(r"assert|expect|(?:Assertion|Recursion|Index|Range|ZeroDivision|NotImplemented|Name)Error")


def family(test: str) -> str:
    """What stays of a name when its file is moved, or its id holds the time of day."""
    own = re.split(r"::| › | > |\.(?=\w+$)", test.partition("[")[0])[-1]
    return re.sub(r"\d+", "#", own)


def tally_of(attempt: Attempt) -> Tally:
    return attempt.tally or NO_TESTS


def full_count(attempt: Attempt) -> Tally | None:
    """Its tally, if that counts the tests that passed too."""
    return attempt.tally if attempt.tally and not (attempt.tally.is_partial or attempt.is_cut_off) else None


@dataclass(frozen=True)
class Comparison:
    check: Check
    own: Attempt
    base: Attempt
    note: str = ""
    """What reruns showed."""
    is_flaky: bool = False
    """It failed and then didn't, as it does on the base."""
    is_unsteady: bool = False
    """It failed and then didn't, which the base never does."""

    @property
    def newly_fails(self) -> bool:
        if self.own.is_cut_off:
            return not self.base.problem and 2 * self.base.seconds < self.check.timeout.total_seconds()
        if not self.own.failed or (self.own.is_unbuilt and self.base.is_unbuilt):
            return False
        if self.own.is_unbuilt or not self.base.failed or self.own.exit_code != self.base.exit_code:
            return True
        if self._now.counts.failed > self._then.counts.failed:
            return True
        if self._now.failures:
            return bool(self.new_failures)
        return self.says_more

    @property
    def says_more(self) -> bool:
        """With no test to go by, a failure is old only if it prints nothing that the base's didn't."""
        if self.own.lines is None or self.base.lines is None:
            return True
        return bool(Counter(self.own.lines) - Counter(self.base.lines))

    @cached_property
    def new_failures(self) -> list[Case]:
        now, then = self._now, self._then
        moved = Counter(family(case.name) for case in then.failures if case.name not in now.cases)
        new = []
        for case in now.failures:
            is_known = case.name in then.cases or not (now.names_every_test and then.names_every_test)
            if not is_known and moved[kin := family(case.name)] > 0:
                moved[kin] -= 1
            elif case.counts.failed > then.of(case.name).failed:
                new.append(case)
        return new

    def result(self) -> CheckResult:
        (verdict, reason), new = self.verdict, {case.name for case in self.new_failures}
        failures = sorted(self._now.failures, key=lambda case: case.name not in new)[:MOST_FAILURES]
        return CheckResult(
            name=self.check.name,
            verdict=verdict,
            reason=" ".join(filter(None, [reason, self.note])),
            counts=self.own.tally and self.own.tally.counts,
            exit_code=self.own.exit_code,
            seconds=self.own.seconds,
            is_flaky=self.is_flaky,
            is_unsteady=self.is_unsteady,
            failures=tuple(
                Failure(
                    test=case.name,
                    place=case.place,
                    message=case.message,
                    is_new=case.name in new,
                    is_file=case.is_file,
                )
                for case in failures
            ),
            tail=self.own.tail if self.own.failed or verdict is Verdict.FAILED else "",
            log_id=self.own.log_id,
            shots=self.own.shots,
        )

    @property
    def remedy(self) -> Remedy | None:
        return Remedy.SETUP if self.obstacle and not self.newly_fails else self.own.remedy

    def callouts(self) -> list[str]:
        said, name = [], self.check.name
        if not (self.base.is_final or self.own.problem):
            said.append(f"{name} couldn't be compared with the base commit. {self.base.problem}")
        if self.own.coverage_problem and self.own.passed:
            said.append(f"{name}: {self.own.coverage_problem}")
        return said

    @cached_property
    def verdict(self) -> tuple[Verdict, str]:
        """With its reason."""
        if self.newly_fails:
            return Verdict.FAILED, "The build failed." if self.own.is_unbuilt else self._cut_off()
        if reason := self.own.problem or self.obstacle or self._unfinished():
            return Verdict.UNVERIFIED, reason
        return Verdict.NO_NEW_FAILURES if self.own.failed else Verdict.PASSED, ""

    @property
    def obstacle(self) -> str:
        """What would fail the tests just so on any code."""
        if self.own.is_unbuilt:
            return "The build fails, on the base commit too."
        if not self.own.failed:
            return ""
        failures = self._now.failures
        if not self._now.counts.passed and all(case.is_file for case in failures):
            printed = _NOT_LOADED.search(self.own.tail)
            if failures or printed:
                cause = printed[0] if printed else f"{failures[0].name}: {failures[0].message}"
                return (
                    f"No test could be loaded, on the base commit either ({headline(cause, LONGEST_CAUSE)})."
                )
        messages = Counter(headline(case.message, LONGEST_CAUSE) for case in failures if case.message)
        message, times = next(iter(messages.most_common(1)), ("", 0))
        if times >= FEWEST_ALIKE and 2 * times > self._now.counts.ran and not _BUG.match(message):
            return (
                f"Most tests fail alike, on the base commit too ({message}). "
                "The environment may lack a server or a setting that they need."
            )
        return ""

    @property
    def _now(self) -> Tally:
        return tally_of(self.own)

    @property
    def _then(self) -> Tally:
        return tally_of(self.base)

    def _cut_off(self) -> str:
        if not self.own.is_cut_off:
            return ""
        running = f" It was running {self.own.running}." if self.own.running else ""
        before = f" On the base commit it takes {self.base.seconds:.1f} s." if self.base.seconds else ""
        return self.own.problem + running + before

    def _unfinished(self) -> str:
        if self._then.counts.passed and (not self.own.tally or self.base.has_summary > self.own.has_summary):
            return "The test runner didn't finish with its summary, as it does on the base commit."
        return ""
