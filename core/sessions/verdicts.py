"""What the checks found, and their events. Stored: add fields with defaults, and rename nothing."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Literal

from pydantic import BaseModel

from core.sessions.shots import Difference, Shot


class Verdict(StrEnum):
    """From the worst to the best."""

    FAILED = "failed"
    UNVERIFIED = "unverified"
    NO_NEW_FAILURES = "no_new_failures"
    PASSED = "passed"

    @property
    def label(self) -> str:
        return _LABELS[self]

    @property
    def rank(self) -> int:
        return list(Verdict).index(self)


_LABELS = {
    Verdict.FAILED: "Checks failed",
    Verdict.UNVERIFIED: "Not verified",
    Verdict.NO_NEW_FAILURES: "No new failures",
    Verdict.PASSED: "Checks passed",
}


class Remedy(StrEnum):
    """What could turn Not verified into a verdict."""

    INSTALL = "install"
    """The agent calls its `setup` tool."""
    SETUP = "setup"
    """Someone types `!setup`."""


class Counts(BaseModel, frozen=True):
    passed: int = 0
    failed: int = 0
    skipped: int = 0

    @property
    def ran(self) -> int:
        return self.passed + self.failed

    @property
    def total(self) -> int:
        return self.ran + self.skipped

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(
            passed=self.passed + other.passed,
            failed=self.failed + other.failed,
            skipped=self.skipped + other.skipped,
        )

    def __str__(self) -> str:
        return ", ".join(f"{number:,} {word}" for word, number in self if number) or "no tests"


class Failure(BaseModel, frozen=True):
    test: str
    place: str = ""
    """File and line."""
    message: str = ""
    is_new: bool = True


class CheckResult(BaseModel, frozen=True):
    name: str
    verdict: Verdict
    reason: str = ""
    """Why it verifies nothing."""
    counts: Counts | None = None
    exit_code: int | None = None
    seconds: float = 0
    is_flaky: bool = False
    failures: tuple[Failure, ...] = ()
    """The first few, new ones first."""
    tail: str = ""
    """The end of a failed check's log."""
    log_id: str | None = None
    shots: tuple[Shot, ...] = ()
    differences: tuple[Difference, ...] = ()
    is_reviewed: bool = False
    """Its differences have had their card, or can't have one."""

    @property
    def pictures(self) -> list[Shot]:
        return [*self.shots, *(each.sheet for each in self.differences)]

    @property
    def telling_pictures(self) -> list[Shot]:
        return [each.sheet for each in self.differences] or list(self.shots[-1:])


class Report(BaseModel, frozen=True):
    verdict: Verdict
    tree: str
    basis: str = ""
    """A fingerprint of the tree, the base, the checks' definition and environment, and earlier failures."""
    reason: str = ""
    """What stands in the way of a pass, apart from the single checks."""
    checks: tuple[CheckResult, ...] = ()
    callouts: tuple[str, ...] = ()
    is_final: bool = False
    """Every command gave an answer, so there is no point in another round on the same basis."""
    remedy: Remedy | None = None
    gave_up: str = ""
    """Why the failures didn't go back to the agent again."""
    reworks: tuple[str, ...] = ()
    """On a run's closing report: what each of its rounds sent back to the agent."""
    evidence: str | None = None
    """On a run's closing report: the artifact that has all of it as one page."""


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return min(verdicts, key=lambda verdict: verdict.rank)


def unverified(tree: str, reason: str) -> Report:
    return Report(verdict=Verdict.UNVERIFIED, tree=tree, reason=reason)


class ChecksStarted(BaseModel, frozen=True):
    kind: Literal["checks_started"] = "checks_started"
    tree: str
    names: tuple[str, ...]
    round: int
    allowed_because: str


class ChecksFinished(BaseModel, frozen=True):
    kind: Literal["checks_finished"] = "checks_finished"
    report: Report


class ReworkRequested(BaseModel, frozen=True):
    kind: Literal["rework_requested"] = "rework_requested"
    round: int
    most_rounds: int
    signature: str
    """The same for the same failures."""
    had_old_failures: bool
    cause: str = ""
    """What failed, in one line for people."""
