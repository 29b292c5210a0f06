"""Whether a restored database is a rehearsal's, and what people have yet to hear of the restore."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "restored_copy",
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("original", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("role"),
    )
    op.create_table(
        "restore_notices",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("channel", sa.Text()),
        sa.Column("text", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
