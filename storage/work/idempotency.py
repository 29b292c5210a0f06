"""Which run each client's `Idempotency-Key` started."""

from dataclasses import dataclass

import sqlalchemy as sa

from storage.database import Transaction
from storage.work.runs import Run
from storage.work.tables import idempotency_keys as keys

KEPT_SECONDS = 24 * 3600


@dataclass(frozen=True)
class Use:
    fingerprint: str
    run_id: str


def find(tx: Transaction, actor: str, key: str) -> Use | None:
    query = sa.select(keys.c.fingerprint, keys.c.run_id).where(keys.c.actor == actor, keys.c.key == key)
    return tx.first(Use, query.where(keys.c.created_at > tx.now - KEPT_SECONDS))


def keep(tx: Transaction, actor: str, key: str, fingerprint: str, run: Run) -> None:
    tx.execute(keys.delete().where(keys.c.created_at <= tx.now - KEPT_SECONDS))
    use = {"fingerprint": fingerprint, "session_id": run.session_id, "run_id": run.id}
    tx.execute(keys.insert().values(actor=actor, key=key, created_at=tx.now, **use))
