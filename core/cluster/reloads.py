"""What admins and auditors are told of the configs that the nodes run with."""

from datetime import UTC, datetime
from typing import Any

from core.config.changes import differing_tables
from storage.cluster import nodes
from storage.database import Transaction
from storage.upkeep import reloads
from storage.upkeep.reloads import Reload

MOST_NAMED = 12


def listing(names: list[str]) -> str:
    rest = len(names) - MOST_NAMED
    return ", ".join(names[:MOST_NAMED]) + (f" and {rest} more, as `threadsmith audit` shows" * (rest > 0))


def trouble_with(reload: Reload) -> str | None:
    config = f"The config on {reload.host}" if reload.node_id else "The config"
    if reload.problem:
        return f"{config} was not reloaded, so the old one still holds. {reload.problem}"
    if reload.needs_restart:
        waiting = listing(reload.needs_restart)
        return f"{config} was reloaded, but these stay as they were until a restart: {waiting}."
    return None


def disagreement(tx: Transaction) -> str | None:
    heard = [node for node in nodes.up(tx) if node.config and node.is_heard(tx.now) and not node.is_draining]
    for other in heard[1:]:
        first = heard[0]
        if tables := differing_tables(first.config or {}, other.config or {}):
            return (
                f"The nodes {first.id} on {first.host} and {other.id} on {other.host} differ in "
                f"{', '.join(tables)}, and each goes by its own config. Give all the same, and reload each."
            )
    return None


def troubles(tx: Transaction, *, has_nodes: bool) -> list[str]:
    """What is amiss now."""
    latest = reloads.latest(tx, [node.id for node in nodes.up(tx)] if has_nodes else [""])
    return [each for each in (*map(trouble_with, latest), has_nodes and disagreement(tx)) if each]


def audit_records(tx: Transaction) -> list[dict[str, Any]]:
    """They belong to no one project: a change of admins, people or clients concerns them all."""
    return [
        {
            "project": None,
            "session": None,
            "kind": "reload_refused" if each.problem else "config_reloaded",
            "at": datetime.fromtimestamp(each.at, UTC).isoformat(),
            "node": each.node_id or None,
            "host": each.host,
            **(
                {"problem": each.problem}
                if each.problem
                else {"changes": each.changes, "needs_restart": each.needs_restart}
            ),
        }
        for each in reloads.every(tx)
    ]
