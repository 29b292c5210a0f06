"""The search index and Insights' totals. Every session starts out stale, so the indexer fills them."""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"

_COUNTED = (
    *("done", "checks_failed", "failed", "stopped", "judged", "passed_first_try"),
    *("calls", "priced_calls", "nano_usd"),
)
_ADD = "INSERT INTO search_index (rowid, labels, words) VALUES (new.id, new.labels, new.words);"
_REMOVE = """
    INSERT INTO search_index (search_index, rowid, labels, words)
    VALUES ('delete', old.id, old.labels, old.words);
"""
# Both only split at spaces, and keep no positions.
_FULL_TEXT = {
    "sqlite": (
        """
        CREATE VIRTUAL TABLE search_index USING fts5(
            labels, words, content=search_texts, content_rowid=id, tokenize=ascii, detail=none, columnsize=0
        )
        """,
        f"CREATE TRIGGER search_index_adds AFTER INSERT ON search_texts BEGIN {_ADD} END",
        f"CREATE TRIGGER search_index_removes AFTER DELETE ON search_texts BEGIN {_REMOVE} END",
        f"CREATE TRIGGER search_index_changes AFTER UPDATE ON search_texts BEGIN {_REMOVE} {_ADD} END",
    ),
    "postgresql": (
        """
        ALTER TABLE search_texts ADD COLUMN search_index tsvector NOT NULL
        GENERATED ALWAYS AS (array_to_tsvector(string_to_array(labels || rtrim(words), ' '))) STORED
        """,
        "CREATE INDEX search_index_gin ON search_texts USING gin (search_index) WITH (fastupdate = off)",
    ),
}


def upgrade() -> None:
    op.add_column("sessions", sa.Column("is_stale", sa.Boolean(), nullable=False, server_default=sa.true()))
    op.create_index(
        "stale_sessions",
        "sessions",
        ["active_at"],
        sqlite_where=sa.text("is_stale = 1"),
        postgresql_where=sa.text("is_stale"),
    )
    op.create_index(
        "pull_requests_by_opening", "pull_requests", ["project", "opened_at", "state", "touched", "ended_at"]
    )
    for table in ("sessions", "runs", "artifacts"):
        op.create_index(f"{table}_by_creation", table, ["created_at"])
    _add_circles()
    _add_totals()
    op.create_table(
        "search_texts",
        sa.Column(
            "id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True, autoincrement=False
        ),
        _session_id(),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("version", "labels", "words")),
    )
    op.create_index("search_texts_by_session", "search_texts", ["session_id"], unique=True)
    op.create_table(
        "search_purges",
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("due_at", sa.Double(), nullable=False),
    )
    for statement in _FULL_TEXT[op.get_bind().dialect.name]:
        op.execute(statement)


def _add_circles() -> None:
    op.create_table(
        "circles",
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("owner", sa.Text()),
        sa.Column("private", sa.Boolean(), nullable=False),
        sa.Column("channel", sa.Text()),
        sa.Column("is_direct", sa.Boolean(), nullable=False),
        sa.Column("drew_on", sa.JSON()),
    )
    op.create_index("circles_by_owner", "circles", ["owner"])
    op.create_table(
        "session_circles",
        _session_id(),
        sa.Column("circle_id", sa.Text(), nullable=False),
        sa.Column("active_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("session_id"),
    )
    op.create_index("session_circles_by_circle", "session_circles", ["circle_id", "active_at", "session_id"])
    op.create_index("session_circles_by_activity", "session_circles", ["active_at", "session_id"])


def _add_totals() -> None:
    op.create_table(
        "session_totals",
        _session_id(),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("week", sa.Integer(), nullable=False),
        sa.Column("circle_id", sa.Text(), nullable=False),
        sa.Column("failed_at", sa.Double()),
        *(sa.Column(name, sa.BigInteger(), nullable=False) for name in _COUNTED),
        sa.PrimaryKeyConstraint("session_id", "project", "week"),
    )
    op.create_index("session_totals_by_circle", "session_totals", ["circle_id", "failed_at"])
    op.create_index("session_totals_by_failure", "session_totals", ["failed_at"])
    op.create_table(
        "circle_totals",
        sa.Column("circle_id", sa.Text(), nullable=False),
        sa.Column("week", sa.Integer(), nullable=False),
        sa.Column("project", sa.Text(), nullable=False),
        *(sa.Column(name, sa.BigInteger(), nullable=False) for name in _COUNTED),
        sa.PrimaryKeyConstraint("circle_id", "week", "project"),
    )


def _session_id() -> sa.Column[str]:
    owner = sa.ForeignKey("sessions.id", ondelete="CASCADE")
    return sa.Column("session_id", sa.Text(), owner, nullable=False)
