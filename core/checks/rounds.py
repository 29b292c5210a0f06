"""One round: the checks that a change calls for, on its tree, added up to a verdict."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pathspec import GitIgnoreSpec

from core.artifacts.errors import ArtifactError
from core.checks.attempts import Attempt
from core.checks.comparison import Comparison
from core.checks.edits import Edits, listing
from core.checks.journeys import comparison_for
from core.checks.looks import Looks, with_differences
from core.checks.trials import Subject, Trials
from core.config.checks import Check, JourneyCheck
from core.git.changes import FileChange
from core.sessions.shots import Shot
from core.sessions.verdicts import CheckResult, Remedy, Report, Verdict, worst

_DOCUMENTS = GitIgnoreSpec.from_lines(
    ["*.md", "*.rst", "*.adoc", "LICENSE", "NOTICE", "AUTHORS", "CHANGELOG"]
)


def select(checks: Sequence[Check], changes: Sequence[FileChange]) -> tuple[list[Check], list[str]]:
    """The checks that the changes touch, and the changed files that none covers."""
    paths = {change.path for change in changes}
    covered = {
        check.name: set(GitIgnoreSpec.from_lines(check.paths).match_files(paths)) if check.paths else paths
        for check in checks
    }
    touched = [check for check in checks if covered[check.name] or not paths]
    return touched, sorted(paths.difference(*covered.values()))


@dataclass(frozen=True)
class Round:
    trials: Trials
    tree: str
    basis: str
    checks: Sequence[Check]
    uncovered: Sequence[str]
    edits: Edits
    caught: Sequence[CheckResult]

    async def run(self) -> Report:
        compared = await self._with_controls(await self._with_reruns(await self._first_attempts()))
        results = [await self._judged(check, compared[check.name]) for check in self.checks]
        return await asyncio.to_thread(self._report, list(compared.values()), tuple(results))

    async def _judged(self, check: Check, compared: Comparison) -> CheckResult:
        result = await asyncio.to_thread(compared.result)
        if not (isinstance(check, JourneyCheck) and check.pages and compared.own.passed):
            return result
        assert self.trials.ledger

        async def shoot_base() -> Sequence[Shot]:
            return (await self.trials.run(Subject(self.trials.base.commit), [check]))[check.name].shots

        try:
            differences = await Looks(self.trials.ledger.album, check, shoot_base).differences(result.shots)
        except ArtifactError as error:
            return result.model_copy(update={"verdict": Verdict.UNVERIFIED, "reason": str(error)})
        return with_differences(result, differences)

    async def _first_attempts(self) -> dict[str, Comparison]:
        base = Subject(self.trials.base.commit)
        own = await self.trials.run(Subject(self.tree) if self.edits.changes else base, self.checks)
        answered = [c for c in self.checks if self.edits.changes and _needs_base(c, own[c.name])]
        before = own | await self.trials.run(base, answered)
        return {
            name: kind(name, own[name], before[name], self.edits, [c for c in self.caught if c.name == name])
            for name, kind in ((check.name, comparison_for(check)) for check in self.checks)
        }

    async def _with_reruns(self, compared: dict[str, Comparison]) -> dict[str, Comparison]:
        failing = [check for check in self.checks if compared[check.name].newly_fails]
        reruns = await self.trials.run(Subject(self.tree, is_rerun=True), failing)
        again = {
            name: replace(compared[name], own=attempt, is_flaky=True)
            for name, attempt in reruns.items()
            if not attempt.problem
        }
        return compared | {name: each for name, each in again.items() if not each.newly_fails}

    async def _with_controls(self, compared: dict[str, Comparison]) -> dict[str, Comparison]:
        if not (harness := await asyncio.to_thread(self.edits.harness, self.checks)):
            return compared
        commands = [check for check in self.checks if not isinstance(check, JourneyCheck)]
        hopeful = [c for c in commands if not (compared[c.name].newly_fails or compared[c.name].own.problem)]
        controls = await self.trials.run(Subject(self.tree, reverted=harness), hopeful)
        return compared | {name: replace(compared[name], control=each) for name, each in controls.items()}

    def _report(self, compared: Sequence[Comparison], results: tuple[CheckResult, ...]) -> Report:
        verdicts = [result.verdict for result in results]
        callouts = [
            *(said for each in compared for said in each.callouts()),
            *self.edits.callouts(self.checks),
        ]
        reason = ""
        if self.checks and self.uncovered and all(map(_DOCUMENTS.match_file, self.uncovered)):
            callouts.append(f"No check covers these documents: {listing(self.uncovered)}.")
        elif self.uncovered:
            verdicts.append(Verdict.UNVERIFIED)
            reason = f"No check's paths cover {listing(self.uncovered)}."
        remedy = next(filter(None, (each.remedy for each in compared)), None)
        if self.trials.plan.is_inferred and (remedy is Remedy.SETUP or Verdict.NO_NEW_FAILURES in verdicts):
            # Such as a pinned toolchain that the machine lacks, which may well be the cause.
            callouts += self.trials.plan.inference.likely_causes
        attempts = [
            attempt for each in compared for attempt in (each.own, each.base, each.control) if attempt
        ]
        # A baseline can change while the files don't.
        has_pages = any(isinstance(check, JourneyCheck) and check.pages for check in self.checks)
        return Report(
            verdict=worst(verdicts),
            tree=self.tree,
            basis=self.basis,
            reason=reason,
            checks=results,
            callouts=tuple(callouts),
            remedy=remedy,
            is_final=all(attempt.is_final for attempt in attempts) and not has_pages,
        )


def _needs_base(check: Check, own: Attempt) -> bool:
    # For a command also after a pass: only the base knows which tests there were, and which of them failed.
    return own.failed if isinstance(check, JourneyCheck) else own.is_final
