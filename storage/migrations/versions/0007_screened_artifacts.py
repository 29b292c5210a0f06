"""Tells the artifacts that were stored before there was a screen for secrets from the later ones."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column(
        "artifacts", sa.Column("is_screened", sa.Boolean(), nullable=False, server_default=sa.false())
    )
