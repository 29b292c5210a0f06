"""The tables of the console's sign-in."""

from sqlalchemy import Column, Double, Table, Text

from storage.engine.tables import metadata

console_keys = Table(
    "console_keys",
    metadata,
    Column("hash", Text, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("holder", Text, nullable=False),
    Column("expires_at", Double, nullable=False),
)

console_address = Table("console_address", metadata, Column("url", Text, primary_key=True))
