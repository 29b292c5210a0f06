"""Deletes at once what shouldn't wait for cleanup: a failed upload, and the file behind a revoked URL."""

import structlog

from bot.pump import Pump
from core.artifacts.errors import ArtifactError
from core.artifacts.service import Artifacts
from storage.database import Topic

POLL_SECONDS = 15

logger = structlog.get_logger()


def deleting(artifacts: Artifacts) -> Pump:
    async def chore() -> None:
        try:
            await artifacts.delete_condemned()
        except ArtifactError as error:
            logger.warning("Deleting an artifact will be tried again", cause=str(error))

    pump = Pump(chore, POLL_SECONDS)
    artifacts.database.listen(Topic.ARTIFACTS, pump.wake)
    return pump
