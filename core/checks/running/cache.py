"""Remembers attempts, so that no check runs twice on the same files."""

import hashlib
from dataclasses import dataclass

from core.checks.running.attempts import Attempt
from core.config.checks import Check, JourneyCheck
from core.config.projects import Project
from core.journeys.screenshots import ScreenshotStore
from storage.database import Database
from storage.ids import new_id
from storage.projects import checks
from storage.work.sessions import Session

_ENVIRONMENT = {"repo", "mounts", "network"}


def fingerprint(project: Project, *parts: str) -> str:
    """It covers the settings that a command's result may depend on."""
    described = "\0".join([project.model_dump_json(include=_ENVIRONMENT), *parts])
    return hashlib.sha256(described.encode()).hexdigest()


@dataclass(frozen=True)
class AttemptCache:
    """A cache of facts about trees. It needs no claim: a replaced worker's results are just as true."""

    database: Database
    session: Session
    project: Project
    environment: str
    """The fingerprint of the project's plan."""
    screenshots: ScreenshotStore

    async def find(self, subject: str, check: Check) -> Attempt | None:
        key = self._key(subject, check)
        stored = await self.database.read(lambda tx: checks.result(tx, self.session.project, key))
        attempt = Attempt.model_validate(stored) if stored else None
        return attempt if attempt and await self.screenshots.has(attempt.shots) else None

    async def keep(self, subject: str, check: Check, attempt: Attempt, log: str) -> Attempt:
        attempt_id, session = new_id("check"), self.session
        kept = attempt.model_copy(update={"log_id": attempt_id})
        key = self._key(subject, check) if attempt.is_final else None
        await self.database.write(
            lambda tx: checks.keep(
                tx,
                attempt_id,
                session.id,
                session.project,
                check.name,
                key,
                kept.model_dump(mode="json"),
                log,
            )
        )
        return kept

    def _key(self, subject: str, check: Check) -> str:
        # Screenshots belong to one session.
        owner = [self.session.id] if isinstance(check, JourneyCheck) else []
        return fingerprint(
            self.project, self.environment, subject, check.model_dump_json(exclude={"paths"}), *owner
        )
