"""What waits because of who can read a channel, and where an approver has allowed that."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "chat_holds",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("channel", sa.Text(), nullable=False),
        sa.Column("thread_ts", sa.Text()),
        sa.Column("lane", sa.Text(), nullable=False),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("outsiders", sa.JSON(), nullable=False),
        sa.Column("unknown_because", sa.Text(), nullable=False),
        sa.Column("asker", sa.Text()),
        sa.Column("held_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("one_hold_per_lane", "chat_holds", ["lane", "project"], unique=True)
    op.create_table(
        "chat_allowances",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("channel", sa.Text(), nullable=False),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("outsiders", sa.JSON(), nullable=False),
        sa.Column("allowed_by", sa.JSON(), nullable=False),
        sa.Column("allowed_at", sa.Double(), nullable=False),
        sa.Column("revoked_by", sa.JSON()),
        sa.Column("revoked_at", sa.Double()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("allowances_by_channel", "chat_allowances", ["channel"])
