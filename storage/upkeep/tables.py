"""The tables of restores."""

from sqlalchemy import Column, Double, Table

from storage.engine.tables import metadata

restores = Table(
    "restores",
    metadata,
    Column("restored_at", Double, primary_key=True),
    Column("taken_at", Double, nullable=False),
)
