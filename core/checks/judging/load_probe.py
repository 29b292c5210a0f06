"""Did the checks load the change? If they pass with its source files broken on purpose, they did not."""

import re
import time
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from posixpath import basename

from core.checks.change.change import SplitChange
from core.checks.change.files import ChangedFile
from core.checks.change.languages import SCRIPTS, is_called
from core.checks.definitions import select
from core.checks.judging.comparison import Comparison, tally_of
from core.checks.running.attempts import Attempt
from core.checks.running.scheduler import Attempts, TrialScheduler
from core.checks.running.trials import Subject
from core.config.checks import Check, JourneyCheck
from core.environment.managers.linters import LINTERS
from core.errors import WorkspaceError
from core.git.tree_editing import FileText, edit_tree
from core.sessions.verdicts import Remedy

MOST_TRIALS = 12
SEARCH_SECONDS = 15
_TYPESCRIPT = (".ts", ".tsx", ".mts", ".cts")
_INSTALLS_A_COPY = re.compile(r"pip3? install (?:(?!-e |--editable )[^\n&;|])*(?<= )[\"']?\.(?![\w-])")
_LINTER = re.compile(
    r"(?:\S*/)?(?:(?:python[\d.]* -m|npx|uv run|poetry run|(?:npm|pnpm|yarn|bun)(?: run)?|make) )?"
    rf"(?:{'|'.join(LINTERS)})\b[^;&|\n]*"
)


def running_code(checks: Sequence[Check]) -> list[Check]:
    """A linter reads every file and runs none, so it counts only in a project with no other kind of check."""
    others = [check for check in checks if not check.lint]
    return [
        check for check in others if isinstance(check, JourneyCheck) or _without_linters(check).run
    ] or others


def _without_linters(check: Check) -> Check:
    steps = [step for step in check.run.split("&&") if not _LINTER.fullmatch(step.strip())]
    return check.model_copy(update={"run": "&&".join(steps)})


@dataclass(frozen=True)
class LoadProbe:
    scheduler: TrialScheduler
    change: SplitChange
    checks: Sequence[Check]
    variation: str | None = None
    """The tree to spoil, in place of the change's own."""
    _trees: dict[tuple[str, ...], str] = field(default_factory=dict)

    async def spoiled(self, files: Sequence[ChangedFile], *, journeys: bool = False) -> Attempts:
        checks = [check for check in self.checks if isinstance(check, JourneyCheck) == journeys]
        if not (checks := select(checks, [file.name for file in files])[0]):
            return {}
        running = [check for check in map(_without_linters, checks) if check.run]
        if (key := tuple(file.path for file in files)) not in self._trees:
            built = () if not running else SCRIPTS if self.scheduler.trials.plan.build else _TYPESCRIPT
            spoiled = {file.path: _spoil(file, is_built=file.path.endswith(built)) for file in files}
            self._trees[key] = await edit_tree(self.change.store, self.variation or self.change.tree, spoiled)
        before = await self.scheduler.attempts(self.scheduler.base, [] if journeys else checks)
        old_failures = max((tally_of(each).counts.failed for each in before.values()), default=0)
        subject = Subject(self._trees[key], made_from=self.change.tree, stop_after=old_failures + 1)
        return await self.scheduler.attempts(subject, running or checks)

    async def loads_any(self, files: Sequence[ChangedFile], own: Mapping[str, Attempt]) -> bool:
        return await self._complaints(files, own) is not None

    async def unreached(self, files: Sequence[ChangedFile], own: Mapping[str, Attempt]) -> list[ChangedFile]:
        """A failure shows only that one was loaded, so the others are tried again, while time allows."""
        groups, found = deque([list(files)] if files else []), []
        deadline = time.monotonic() + max([SEARCH_SECONDS, *(each.seconds for each in own.values())])
        for _ in range(MOST_TRIALS):
            if not groups or time.monotonic() > deadline:
                break
            group = groups.popleft()
            if (printed := await self._complaints(group, own)) is None:
                found += group
                continue
            rest = [file for file in group if _mark(file) not in printed]
            if len(rest) == len(group):
                rest = [file for file in group if not is_called(printed, basename(file.name))]
            if len(rest) < len(group):
                groups += [rest] if rest else []
            elif len(group) > 1:
                groups += [group[: len(group) // 2], group[len(group) // 2 :]]
        return found

    async def _complaints(self, files: Sequence[ChangedFile], own: Mapping[str, Attempt]) -> str | None:
        """What the checks print without these files. None if they don't notice."""
        checks = {check.name: check for check in self.checks}
        # A journey starts a browser, so it is asked only when no command noticed.
        for journeys in (False, True):
            attempts = await self.spoiled(files, journeys=journeys)
            noticed = [
                each for name, each in attempts.items() if _notices(Comparison(checks[name], each, own[name]))
            ]
            if noticed:
                return "\n".join(text for attempt in noticed for text in _printed(attempt))
        return None

    def likely_cause(self, files: Sequence[ChangedFile]) -> str:
        plan, them = self.scheduler.trials.plan, "it" if len(files) == 1 else "them"
        if not any(file.old for file in files):
            return f"Most likely nothing imports {them} yet."
        cause = f"Most likely no test imports {them}"
        if not any(file.path.endswith(".py") for file in files):
            is_unbuilt = not plan.build and any(file.path.endswith(SCRIPTS) for file in files)
            return f"{cause}, or the tests load an old build: give `build`." if is_unbuilt else f"{cause}."
        if _INSTALLS_A_COPY.search(plan.setup):
            return "The tests most likely load the copy that setup installs: use `pip install -e`."
        return f"{cause}, or the tests load a copy that is installed elsewhere."


def _notices(compared: Comparison) -> bool:
    spoiled, own = compared.own, compared.base
    if not spoiled.is_final and not (
        spoiled.is_cut_off or spoiled.failed or spoiled.remedy is Remedy.INSTALL
    ):
        raise WorkspaceError(spoiled.problem)
    if spoiled.problem or set(spoiled.complaints) - set(own.complaints):
        return True
    # By the tests alone, since a compiler or a linter in the same command objects to any spoiled file.
    if passed := tally_of(own).counts.passed:
        return tally_of(spoiled).counts.passed < passed or _fail_otherwise(compared)
    return spoiled.failed and (own.passed or compared.says_more)


def _fail_otherwise(compared: Comparison) -> bool:
    """For a file that only tests load which fail anyway."""
    now, then = tally_of(compared.own), tally_of(compared.base)
    if len(then.failures) < then.counts.failed:
        return compared.says_more
    return any(
        (case := now.cases.get(old.name)) is None or case.message != old.message for old in then.failures
    )


def _printed(attempt: Attempt) -> list[str]:
    failures = (f"{case.place} {case.message}" for case in tally_of(attempt).failures)
    return [attempt.tail, *failures, *attempt.complaints]


def _mark(file: ChangedFile) -> str:
    return f"spoiled_{sha256(file.name.encode()).hexdigest()[:12]}"


def _spoil(file: ChangedFile, *, is_built: bool) -> FileText:
    assert file.new
    # No language can parse this, not even PHP, which prints what stands outside its tag.
    content = f"<?php )( {_mark(file)}\n"
    if file.path.endswith(".go"):
        # With no package clause, Go may not get as far as testing the other packages.
        content = f"{file.new_text or ''}\n{content}"
    elif is_built and file.new_text is not None:
        # The build would stop at it whether or not a test loads it.
        code = re.sub(r"\A\ufeff?(?:#!.*)?", "", file.new_text)
        content = f'if (Date.now()) throw new Error("{_mark(file)}");\n{code}'
    return FileText(file.new.mode, content)
