"""Schedules can be edited, and their firings say why they have no run."""

import sqlalchemy as sa
from alembic import op

revision = "0018"
down_revision = "0017"


def upgrade() -> None:
    op.add_column("schedules", sa.Column("revision", sa.Integer(), nullable=False, server_default="1"))
    op.add_column("firings", sa.Column("owner", sa.Text()))
    op.add_column("firings", sa.Column("reason", sa.Text()))
    op.add_column("firings", sa.Column("by_hand", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.execute("UPDATE firings SET owner = (SELECT owner FROM schedules WHERE id = firings.schedule_id)")
    op.create_table(
        "schedule_edits",
        sa.Column("schedule_id", sa.Integer(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("actor", sa.JSON(), nullable=False),
        sa.Column("changes", sa.JSON(), nullable=False),
        sa.Column("edited_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("schedule_id", "revision"),
    )
