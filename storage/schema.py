"""All tables at once, for backups and for comparing with the migrations."""

from importlib import import_module
from pathlib import Path

import sqlalchemy as sa

from storage.engine.tables import metadata


def whole_schema() -> sa.MetaData:
    """Finds each subject's `tables.py`, so that a new subject can't be left out of a backup."""
    for path in Path(__file__).parent.glob("*/tables.py"):
        import_module(f"storage.{path.parent.name}.tables")
    return metadata
