"""The console's forms that were sent lately."""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    op.create_table(
        "console_sendings",
        sa.Column("hash", sa.Text(), nullable=False),
        sa.Column("sent_at", sa.Double(), nullable=False),
        sa.Column("leads_to", sa.Text(), nullable=True),
        sa.Column("had_answer", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("hash"),
    )
    op.create_index("console_sendings_by_age", "console_sendings", ["sent_at"])
