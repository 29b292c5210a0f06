"""The people behind a run: whoever started it, and everyone who steered it."""

from core.policy.actors import Actor
from core.sessions import family
from storage import grants, runs
from storage.database import Transaction
from storage.runs import Run


def starter(run: Run) -> Actor:
    return Actor.model_validate(run.requesters[0])


def ids(run: Run) -> tuple[str, ...]:
    return tuple(Actor.model_validate(stored).id for stored in run.requesters)


def add(tx: Transaction, run: Run, actor: Actor) -> None:
    """Whoever steers a run or one of its sub-agents has steered them all."""
    for member in family.members(tx, run):
        # A schedule's grants were given for its own request, not for whatever people add to it.
        grants.revoke_for(tx, member)
        if actor.id not in ids(member):
            runs.update(tx, member.id, requesters=[*member.requesters, actor.model_dump(mode="json")])
