"""How a journey went, in words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from core.config.journeys import JourneyStep
from core.config.secrets import Secrets
from core.journeys.running import Findings


@dataclass(frozen=True)
class Account:
    steps: Sequence[JourneyStep]
    findings: Findings
    app_log: str
    secrets: Secrets

    @property
    def passed(self) -> bool:
        return len(self.findings.passed) == len(self.steps) and not self.findings.problem

    @property
    def titles(self) -> list[str]:
        return [self.secrets.redact(f"step {number}, {step}") for number, step in enumerate(self.steps, 1)]

    def text(self, log_length: int) -> str:
        """With that much of the end of the app's log."""
        log = [f"The app's log ends:\n{self.app_log[-log_length:]}"] if self.app_log and log_length else []
        return self.secrets.redact("\n".join([*self._lines(), *self.findings.complaints, *log]))

    def ending(self, length: int) -> str:
        """Why it failed, what the browser complained of, and the app's last words: a third each."""
        findings, redact, share = self.findings, self.secrets.redact, length // 3
        parts = [redact(findings.failure)[:share], redact("\n".join(findings.complaints))[:share]]
        return "\n".join(filter(None, [*parts, self.app_log[-share:]]))

    def _lines(self) -> Iterator[str]:
        findings, titles = self.findings, self.titles
        yield from filter(None, [findings.problem, findings.unready])
        for title, shown in zip(titles, findings.passed, strict=False):
            yield f"✓ {title}\n{shown}".rstrip()
        if findings.failure:
            yield f"✗ {titles[len(findings.passed)]}\n{findings.failure}"
