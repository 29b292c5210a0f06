"""The people behind a run: whoever started it, and everyone who steered it."""

from core.policy.actors import Actor
from storage import grants, runs
from storage.database import Transaction
from storage.runs import Run


def starter(run: Run) -> Actor:
    return Actor.model_validate(run.requesters[0])


def ids(run: Run) -> tuple[str, ...]:
    return tuple(Actor.model_validate(stored).id for stored in run.requesters)


def add(tx: Transaction, run: Run, actor: Actor) -> None:
    # A schedule's grants were given for its own request, not for whatever people add to it.
    grants.revoke_for(tx, run)
    if actor.id not in ids(run):
        runs.update(tx, run.id, requesters=[*run.requesters, actor.model_dump(mode="json")])
