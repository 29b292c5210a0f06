"""What every subject's tables share. Times are seconds since the epoch. A change needs a migration."""

import sqlalchemy as sa
from sqlalchemy import Column, Double, Table, Text

metadata = sa.MetaData()
"""Holds only the tables that have been imported. `storage.schema` has them all."""

# On PostgreSQL each write leaves one, so that a node that lost the commit's reply can tell what happened.
RECEIPT_SECONDS = 600
commit_receipts = Table(
    "commit_receipts",
    metadata,
    Column("id", Text, primary_key=True),
    Column("at", Double, nullable=False),
)


def session_id_column(*, primary_key: bool = False) -> Column[str]:
    """For rows that are deleted with their session."""
    owner = sa.ForeignKey("sessions.id", ondelete="CASCADE")
    return Column("session_id", Text, owner, primary_key=primary_key, nullable=False)
