"""The schema. Times are seconds since the epoch. A change here needs a migration."""

import sqlalchemy as sa
from sqlalchemy import JSON, Boolean, Column, Double, Index, Integer, Table, Text

metadata = sa.MetaData()


def _session_id(*, primary_key: bool = False) -> Column[str]:
    owner = sa.ForeignKey("sessions.id", ondelete="CASCADE")
    return Column("session_id", Text, owner, primary_key=primary_key, nullable=False)


sessions = Table(
    "sessions",
    metadata,
    Column("id", Text, primary_key=True),
    Column("parent_id", Text, sa.ForeignKey("sessions.id", ondelete="CASCADE")),
    Column("project", Text, nullable=False),
    Column("owner", Text, nullable=False),
    Column("title", Text, nullable=False),
    Column("branch", Text),
    Column("mode", Text),
    Column("model", Text),
    Column("link", Text),
    Column("topic", Text),
    Column("pull_request", Integer),
    Column("private", Boolean, nullable=False, default=True),
    Column("ordered_seq", Integer, nullable=False, default=0),
    Column("epoch", Integer, nullable=False, default=0),
    Column("last_seq", Integer, nullable=False, default=0),
    Column("last_hash", Text, nullable=False, default=""),
    Column("created_at", Double, nullable=False),
    Column("active_at", Double, nullable=False),
    Index("sessions_by_owner", "owner", "active_at"),
    Index("sessions_by_activity", "active_at"),
    Index("sessions_by_parent", "parent_id", "active_at"),
)

events = Table(
    "events",
    metadata,
    _session_id(primary_key=True),
    Column("seq", Integer, primary_key=True),
    Column("run_id", Text),
    Column("at", Double, nullable=False),
    Column("kind", Text, nullable=False),
    # Text rather than JSON: the hash covers these exact characters.
    Column("data", Text, nullable=False),
    Column("hash", Text, nullable=False),
    Index("events_by_kind", "kind", "at"),
)

runs = Table(
    "runs",
    metadata,
    Column("id", Text, primary_key=True),
    _session_id(),
    Column("project", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("requesters", JSON, nullable=False),
    Column("is_order", Boolean, nullable=False),
    Column("heard_seq", Integer, nullable=False),
    Column("claims", Integer, nullable=False, default=0),
    Column("stopped_by", JSON(none_as_null=True)),
    Column("steps", Integer, nullable=False, default=0),
    Column("seconds", Double, nullable=False, default=0),
    Column("usd", Double, nullable=False, default=0),
    Column("changes", JSON, nullable=False, default=list),
    Column("verdict", Text),
    Column("narrowing", JSON(none_as_null=True)),
    Column("created_at", Double, nullable=False),
    Column("ended_at", Double),
    Index("runs_by_session", "session_id", "created_at"),
    Index("runs_by_status", "status", "created_at"),
    # Migrations give PostgreSQL each `sqlite_where` too. Named here, its dialect would load at every start.
    Index(
        "one_active_run",
        "session_id",
        unique=True,
        sqlite_where=sa.text("ended_at IS NULL"),
    ),
)

waits = Table(
    "waits",
    metadata,
    Column("id", Text, primary_key=True),
    _session_id(),
    Column("run_id", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("need", JSON, nullable=False),
    Column("votes", JSON, nullable=False, default=list),
    Column("created_at", Double, nullable=False),
    Column("due_at", Double, nullable=False),
    Column("expires_at", Double, nullable=False),
    Index("waits_by_session", "session_id", "status"),
    Index("waits_by_due_time", "status", "due_at"),
)

idempotency_keys = Table(
    "idempotency_keys",
    metadata,
    Column("actor", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("fingerprint", Text, nullable=False),
    _session_id(),
    Column("run_id", Text, nullable=False),
    Column("created_at", Double, nullable=False),
    Index("idempotency_keys_by_age", "created_at"),
)

grants = Table(
    "grants",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("project", Text, nullable=False),
    Column("session_id", Text, nullable=False),
    Column("run_id", Text),
    Column("project_wide", Boolean, nullable=False, default=False),
    Column("effect", Text, nullable=False),
    Column("prefix", Text),
    Column("host", Text),
    Column("granted_by", JSON, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("revoked_at", Double),
    Index("grants_by_scope", "project", "session_id"),
    sqlite_autoincrement=True,
)

usage = Table(
    "usage",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("session_id", Text, nullable=False),
    Column("project", Text, nullable=False),
    Column("actor", Text, nullable=False),
    Column("at", Double, nullable=False),
    Column("input_tokens", Integer, nullable=False),
    Column("cached_tokens", Integer, nullable=False),
    Column("output_tokens", Integer, nullable=False),
    Column("usd", Double),
    Index("usage_by_session", "session_id"),
    Index("usage_by_project", "project", "at"),
    Index("usage_by_actor", "actor", "at"),
)

artifacts = Table(
    "artifacts",
    metadata,
    Column("id", Text, primary_key=True),
    _session_id(),
    Column("origin", Text, nullable=False),
    Column("owner", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("title", Text),
    Column("path", Text),
    Column("size", sa.BigInteger, nullable=False),
    Column("sha256", Text, nullable=False),
    Column("is_site", Boolean, nullable=False),
    Column("pages", JSON, nullable=False),
    Column("status", Text, nullable=False),
    Column("reach", Text),
    Column("token", Text),
    Column("link", Text),
    Column("link_expires_at", Double),
    Column("revoked_by", Text),
    Column("created_at", Double, nullable=False),
    Column("expires_at", Double, nullable=False),
    Index("artifacts_by_session", "session_id", "origin"),
    Index("artifacts_by_status", "status", "expires_at"),
)

artifact_tokens = Table(
    "artifact_tokens",
    metadata,
    Column("token", Text, primary_key=True),
    Column("artifact_id", Text, sa.ForeignKey("artifacts.id", ondelete="CASCADE"), nullable=False),
    Index("tokens_by_artifact", "artifact_id"),
)

check_attempts = Table(
    "check_attempts",
    metadata,
    Column("id", Text, primary_key=True),
    _session_id(),
    Column("project", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("key", Text),
    Column("created_at", Double, nullable=False),
    Column("result", JSON, nullable=False),
    Column("log", Text, nullable=False),
    Index("check_attempts_by_key", "key"),
    Index("check_attempts_by_age", "project", "created_at"),
)

hook_receipts = Table(
    "hook_receipts",
    metadata,
    Column("hook", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("outcome", Text, nullable=False),
    Column("topic", Text),
    # No foreign key: a replay must be known after its session is gone.
    Column("session_id", Text),
    Column("run_id", Text),
    Column("position", Integer, nullable=False),
    Column("received_at", Double, nullable=False),
    Column("expires_at", Double, nullable=False),
    Index("receipts_by_topic", "hook", "topic", "received_at"),
    Index("receipts_by_outcome", "hook", "outcome", "received_at"),
    Index("receipts_by_session", "session_id"),
    Index("receipts_by_expiry", "expires_at"),
)

webhook_endpoints = Table(
    "webhook_endpoints",
    metadata,
    Column("key", Text, primary_key=True),
    Column("since", Double, nullable=False),
)

webhook_cursors = Table(
    "webhook_cursors",
    metadata,
    _session_id(primary_key=True),
    Column("seq", Integer, nullable=False),
)

webhook_messages = Table(
    "webhook_messages",
    metadata,
    Column("endpoint", Text, sa.ForeignKey("webhook_endpoints.key", ondelete="CASCADE"), primary_key=True),
    Column("id", Text, primary_key=True),
    _session_id(),
    Column("body", Text, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("due_at", Double, nullable=False),
    Index("webhook_messages_by_due_time", "endpoint", "due_at"),
)

baselines = Table(
    "baselines",
    metadata,
    Column("project", Text, primary_key=True),
    Column("check_name", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("version", Integer, primary_key=True),
    Column("sha256", Text, nullable=False),
    Column("png", sa.LargeBinary, nullable=False),
    Column("approved_by", Text, nullable=False),
    Column("private_to", Text),
    Column("created_at", Double, nullable=False),
)

accepted_setups = Table(
    "accepted_setups",
    metadata,
    Column("project", Text, primary_key=True),
    Column("draft", JSON, nullable=False),
    Column("accepted_by", Text, nullable=False),
    # No foreign key: the setup outlives the session that drafted it.
    Column("session_id", Text, nullable=False),
    Column("accepted_at", Double, nullable=False),
)

notes = Table(
    "notes",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("project", Text),
    Column("author", Text, nullable=False),
    Column("author_name", Text, nullable=False),
    Column("text", Text, nullable=False),
    Column("created_at", Double, nullable=False),
    Index("notes_by_holder", "project", "author"),
    # Logs refer to notes by number, so none is ever used again.
    sqlite_autoincrement=True,
)

console_keys = Table(
    "console_keys",
    metadata,
    Column("hash", Text, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("holder", Text, nullable=False),
    Column("expires_at", Double, nullable=False),
)

console_address = Table("console_address", metadata, Column("url", Text, primary_key=True))

threads = Table(
    "slack_threads",
    metadata,
    _session_id(primary_key=True),
    Column("channel", Text, nullable=False),
    Column("ts", Text, nullable=False),
    Column("cursor", Integer, nullable=False, default=0),
    Column("view", JSON, nullable=False, default=dict),
    Column("talk", JSON, nullable=False, default=dict),
    Column("caught_up_ts", Text, nullable=False),
    Index(
        "one_session_per_thread",
        "channel",
        "ts",
        unique=True,
        sqlite_where=sa.text("ts != ''"),
    ),
    Index("threads_by_place", "channel", "ts"),
)

inbox = Table(
    "slack_inbox",
    metadata,
    Column("key", Text, primary_key=True),
    Column("lane", Text, nullable=False),
    Column("ts", Text, nullable=False),
    Column("payload", JSON, nullable=False),
    Column("status", Text, nullable=False),
    Column("claims", Integer, nullable=False, default=0),
    Column("received_at", Double, nullable=False),
    Index("inbox_by_status", "status", "ts"),
)

outbox = Table(
    "slack_outbox",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("key", Text, nullable=False, unique=True),
    Column("lane", Text, nullable=False),
    Column("urgency", Integer, nullable=False),
    Column("payload", JSON, nullable=False),
    Column("version", Integer, nullable=False, default=1),
    Column("status", Text, nullable=False),
    Column("sent_version", Integer),
    Column("marker", Text),
    Column("remote_id", Text),
    Column("error", Text),
    Column("claims", Integer, nullable=False, default=0),
    Column("due_since", Double, nullable=False),
    Column("attempted_at", Double),
    Index("outbox_by_status", "status", "urgency", "due_since"),
)

defaults = Table(
    "slack_defaults",
    metadata,
    Column("holder", Text, primary_key=True),
    Column("setting", Text, primary_key=True),
    Column("value", Text, nullable=False),
)

mcp_pins = Table(
    "mcp_pins",
    metadata,
    Column("tool", Text, primary_key=True),
    Column("definition", Text, nullable=False),
    Column("changed", Text),
    Column("pinned_at", Double, nullable=False),
)

schedules = Table(
    "schedules",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, unique=True),
    Column("project", Text, nullable=False),
    Column("channel", Text),
    Column("owner", Text, nullable=False),
    Column("definition", JSON, nullable=False),
    Column("due_at", Double),
    Column("paused", Text),
    Column("failures", Integer, nullable=False, default=0),
    Column("created_at", Double, nullable=False),
    Index("schedules_by_due_time", "due_at"),
    # People and branches know a schedule by its number, so none is ever used again.
    sqlite_autoincrement=True,
)

firings = Table(
    "firings",
    metadata,
    Column("schedule_id", Integer, sa.ForeignKey("schedules.id", ondelete="CASCADE"), primary_key=True),
    Column("due_at", Double, primary_key=True),
    Column("outcome", Text, nullable=False),
    Column("run_id", Text),
    Index("firings_by_outcome", "outcome"),
)

call_notes = Table(
    "call_notes",
    metadata,
    _session_id(primary_key=True),
    Column("call_id", Text, primary_key=True),
    Column("note", JSON, nullable=False),
)

nodes = Table(
    "nodes",
    metadata,
    Column("id", Text, primary_key=True),
    Column("process", Text, nullable=False),
    Column("host", Text, nullable=False),
    Column("bucket", Text),
    Column("lease_seconds", Double, nullable=False),
    Column("is_up", Boolean, nullable=False),
    Column("seen_at", Double, nullable=False),
    Column("is_draining", Boolean, nullable=False),
)

leases = Table(
    "leases",
    metadata,
    Column("name", Text, primary_key=True),
    Column("node_id", Text, sa.ForeignKey("nodes.id", ondelete="CASCADE"), nullable=False),
    Column("token", Text, nullable=False),
)

# On PostgreSQL each write leaves one, so that a node that lost the commit's reply can tell what happened.
RECEIPT_SECONDS = 600
commit_receipts = Table(
    "commit_receipts",
    metadata,
    Column("id", Text, primary_key=True),
    Column("at", Double, nullable=False),
)

placements = Table(
    "placements",
    metadata,
    _session_id(primary_key=True),
    Column("node_id", Text, nullable=False),
    Column("holder_id", Text),
    Column("tree", Text),
    Column("saved_seq", Integer, nullable=False, default=0),
)

restores = Table(
    "restores",
    metadata,
    Column("restored_at", Double, primary_key=True),
    Column("taken_at", Double, nullable=False),
)

deposits = Table(
    "deposits",
    metadata,
    Column("id", Text, primary_key=True),
    Column("owner", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("stamp", Text, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("expires_at", Double),
    Index("deposits_by_owner", "owner", "kind", "name"),
)
