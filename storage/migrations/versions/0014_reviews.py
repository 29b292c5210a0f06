"""The verdict on each session's files, and reviewers' unsent comments."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.add_column("sessions", sa.Column("standing", sa.Text()))
    op.execute(
        """
        UPDATE sessions SET standing = (
            SELECT verdict FROM runs WHERE runs.session_id = sessions.id AND verdict IS NOT NULL
            ORDER BY created_at DESC LIMIT 1
        ) WHERE parent_id IS NULL OR is_companion
        """
    )
    op.execute(
        """
        UPDATE sessions SET standing = 'tests_changed' WHERE standing = 'unverified' AND (
            SELECT data FROM events WHERE events.session_id = sessions.id AND kind || '' = 'run_ended'
            AND data LIKE '%"verdict"_"unverified"%' ORDER BY seq DESC LIMIT 1
        ) LIKE '%"cause"_"tests_changed"%'
        """
    )
    op.create_index("sessions_by_standing", "sessions", ["standing"])
    op.create_table(
        "draft_comments",
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("session_id", sa.Text(), sa.ForeignKey("sessions.id", ondelete="CASCADE"), nullable=False),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("tree", sa.Text(), nullable=False),
        sa.Column("path", sa.Text(), nullable=False),
        sa.Column("side", sa.Text(), nullable=False),
        sa.Column("first_line", sa.Integer(), nullable=False),
        sa.Column("last_line", sa.Integer(), nullable=False),
        sa.Column("code", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
    )
    op.create_index("draft_comments_by_session", "draft_comments", ["session_id", "author"])
