"""Brings a database up to this release's schema."""

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

from storage.errors import StorageError


def alembic_config(connection: sa.Connection | None) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "storage:migrations")
    return config


def migrate(connection: sa.Connection) -> None:
    if not _is_current(connection):
        command.upgrade(alembic_config(connection), "head")


def require_current(connection: sa.Connection) -> None:
    if not _is_current(connection):
        raise StorageError(
            "The database is from an older release. Run `threadsmith serve` once to upgrade it."
        )


def _is_current(connection: sa.Connection) -> bool:
    scripts = ScriptDirectory.from_config(alembic_config(connection))
    current = MigrationContext.configure(connection).get_current_revision()
    if current and current not in {script.revision for script in scripts.walk_revisions()}:
        raise StorageError(
            f"The database has format {current}, which a newer Threadsmith wrote. Install that release."
        )
    return current == scripts.get_current_head()
