"""A project's accepted setup."""

from core.environment.plan import Draft
from storage import setups
from storage.database import Database


async def accepted_draft(database: Database, project: str) -> Draft | None:
    stored = await database.glance(lambda tx: setups.find(tx, project))
    return Draft.model_validate(stored.draft) if stored else None
