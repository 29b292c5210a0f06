"""A journey as a check: its steps are its tests."""

import time
from dataclasses import dataclass
from functools import cached_property

from core.checks.judging.comparison import Comparison
from core.checks.parsers.cases import Case, case, tally
from core.checks.running.attempts import LONGEST_TAIL, Attempt, impossible
from core.config.checks import Check, JourneyCheck
from core.config.journeys import BrowserSettings
from core.config.secrets import Secrets
from core.journeys.journey import KEPT_LOG, Journey, JourneyResult
from core.journeys.screenshots import ScreenshotStore
from core.sessions.verdicts import Verdict
from core.workspace.workspace import Workspace

APP = "the app"
NO_APP = "It needs an app. Add [app] to .threadsmith/checks.toml, or to the project in the config."


async def attempt_journey(
    trial: Workspace,
    check: JourneyCheck,
    browser: BrowserSettings,
    screenshots: ScreenshotStore | None,
    secrets: Secrets,
) -> tuple[Attempt, str]:
    """Also returns the log."""
    if not check.app:
        return impossible(NO_APP), NO_APP
    started = time.monotonic()
    journey = Journey(trial, check.app, check.all_steps, browser, secrets, check.cwd)
    result = await journey.run(check.timeout.total_seconds())
    findings, log = result.findings, f"$ {secrets.redact(check.app.run)}\n{result.text(KEPT_LOG)}"
    seconds = time.monotonic() - started
    if findings.problem:
        return Attempt(problem=secrets.redact(findings.problem), is_final=False, seconds=seconds), log
    attempt = Attempt(
        # A slow start may be the machine's fault.
        is_final=not findings.unready,
        exit_code=int(not result.passed),
        seconds=seconds,
        tally=tally(_cases(result)),
        tail=result.ending(LONGEST_TAIL),
        shots=tuple(
            [await screenshots.keep(*each) for each in findings.pictures.items()] if screenshots else []
        ),
        complaints=tuple(map(secrets.redact, findings.complaints)),
    )
    return attempt, log


def _cases(result: JourneyResult) -> list[Case]:
    findings, titles, redact = result.findings, result.titles, result.secrets.redact
    if findings.unready:
        last_words = f" Its log ends: {result.app_log[-150:]}" if result.app_log else " It printed nothing."
        return [case(APP, "failed", redact(findings.unready)[:300] + last_words)]
    done = len(findings.passed)
    return [
        *(case(title, "passed") for title in titles[:done]),
        *(case(title, "failed", redact(findings.failure).split("\n")[0]) for title in titles[done:][:1]),
        *(case(title, "skipped") for title in titles[done + 1 :]),
    ]


@dataclass(frozen=True)
class JourneyComparison(Comparison):
    def callouts(self) -> list[str]:
        if not (complaints := self.own.complaints):
            return []
        more = f" Its log has {len(complaints) - 1} more." if len(complaints) > 1 else ""
        return [f"In {self.check.name}: {complaints[0][:200].rstrip('.')}.{more}"]

    @cached_property
    def verdict(self) -> tuple[Verdict, str]:
        if self._now.of(APP).failed and self._then.of(APP).failed:
            return Verdict.UNVERIFIED, "The app doesn't come up, on the base commit either."
        return super().verdict


def comparison_for(check: Check) -> type[Comparison]:
    return JourneyComparison if isinstance(check, JourneyCheck) else Comparison
