"""The people behind a run: whoever started it, and everyone who steered it."""

from core.config.projects import Project
from core.policy.actors import Actor
from core.policy.policy import Deny, judge_acceptance
from core.sessions import family
from core.sessions.events import Acceptors, Forked
from core.sessions.verdicts import ChangedTests
from storage.database import Transaction
from storage.work import events, grants, runs
from storage.work.runs import Run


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


def of_change(tx: Transaction, session_id: str) -> tuple[str, ...]:
    """Those behind each run that changed the session's files, also before it was forked."""
    found: list[str] = []
    until = tx.now
    while True:
        made = (run for run in runs.of_session(tx, session_id) if run.changes and run.created_at <= until)
        found += [each for run in made for each in ids(run)]
        if not (row := events.first_of(tx, session_id, 0, ("forked",))):
            return tuple(dict.fromkeys(found))
        forked = Forked.model_validate_json(row.data)
        # They brought the change here, and its source may be gone.
        found.append(forked.actor.id)
        session_id, until = forked.source.session_id, row.at


def acceptors_of(tx: Transaction, project: Project, session_id: str, changes: ChangedTests) -> Acceptors:
    judged = judge_acceptance(project, changes.files)
    if isinstance(judged, Deny):
        return Acceptors(denied=judged.reason)
    return Acceptors(demands=judged.demands, requesters=of_change(tx, session_id))
