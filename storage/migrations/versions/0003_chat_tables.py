"""The chat tables name no platform, and a thread knows whether it is in a direct conversation."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    for subject in ("threads", "inbox", "outbox", "defaults"):
        op.rename_table(f"slack_{subject}", f"chat_{subject}")
        if op.get_bind().dialect.name == "postgresql":
            _rename_constraints(f"slack_{subject}", f"chat_{subject}")
    if op.get_bind().dialect.name == "postgresql":
        op.execute("ALTER SEQUENCE slack_outbox_id_seq RENAME TO chat_outbox_id_seq")
    op.add_column(
        "chat_threads", sa.Column("is_direct", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    # Until now every thread was Slack's, where the id of a direct conversation begins with D.
    op.execute("UPDATE chat_threads SET is_direct = true WHERE substr(channel, 1, 1) = 'D'")


def _rename_constraints(old: str, new: str) -> None:
    """PostgreSQL named them after the table. Which there are depends on its version."""
    query = sa.text("SELECT conname FROM pg_constraint WHERE conrelid = to_regclass(:table)")
    for name in op.get_bind().scalars(query, {"table": new}).all():
        if name.startswith(old):
            op.execute(f'ALTER TABLE {new} RENAME CONSTRAINT "{name}" TO "{new}{name.removeprefix(old)}"')
