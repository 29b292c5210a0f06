"""Keeps a restored service from doing again, by itself, what it may have done since the backup."""

from dataclasses import dataclass

from core.backup.archive import Manifest
from core.config.settings import Settings
from core.schedules.schedules import definition_of
from core.sessions import log
from core.sessions.events import AgentTold, Noticed
from core.sessions.lifecycle import Lifecycle
from storage.automation import schedules
from storage.automation.schedules import FiringOutcome
from storage.cluster.jobs import Jobs
from storage.database import Transaction
from storage.upkeep import restores
from storage.work import runs, sessions
from storage.work.runs import Run, RunStatus

DUE_BATCH = 500
_RESTORED = "The service was restored from a backup of {time}, and knows nothing of what happened after that."
_ENDED = "This run may have gone further, so I ended it. Check what it did, then reply to carry on."
_WAITING = "This run was waiting then. Before you decide, check that its next step hasn't been done since."
_FOR_THE_AGENT = (
    "Your next steps may have been taken already. Check before you repeat any outside the sandbox."
)


@dataclass(frozen=True)
class Rewound:
    ended_runs: int
    waiting_runs: int
    skipped_schedules: int


def rewind(tx: Transaction, settings: Settings, jobs: Jobs, manifest: Manifest) -> Rewound:
    restored = _RESTORED.format(time=manifest.time)
    # With no slots, ending one run starts no other.
    no_slots = settings.limits.model_copy(update={"concurrent_runs": 0})
    lifecycle = Lifecycle(settings.model_copy(update={"limits": no_slots}), jobs)
    ended = 0
    # Ending a sub-agent's run wakes its parent's, which then ends in turn.
    while run := _next_under_way(tx):
        _end(tx, lifecycle, run, restored)
        ended += 1
    for run in (waiting := runs.with_status(tx, RunStatus.WAITING)):
        log.record(tx, run, Noticed(text=f"{restored} {_WAITING}"), _warning(restored))
    restores.forget_the_gap(tx, manifest.taken_at)
    return Rewound(ended, len(waiting), _skip_due_schedules(tx))


def _next_under_way(tx: Transaction) -> Run | None:
    under_way = runs.with_status(tx, RunStatus.RUNNING, RunStatus.QUEUED)
    # The newest first, so that sub-agents end before their parents.
    return under_way[-1] if under_way else None


def _end(tx: Transaction, lifecycle: Lifecycle, run: Run, restored: str) -> None:
    log.record(tx, run, _warning(restored))
    # Messages and orders that waited for their turn start nothing either.
    last_seq = sessions.get(tx, run.session_id).last_seq
    runs.update(tx, run.id, heard_seq=last_seq)
    sessions.update(tx, run.session_id, ordered_seq=last_seq)
    lifecycle.end(tx, run.id, RunStatus.FAILED, f"{restored} {_ENDED}")


def _warning(restored: str) -> AgentTold:
    return AgentTold(text=f"{restored} {_FOR_THE_AGENT}")


def _skip_due_schedules(tx: Transaction) -> int:
    skipped = 0
    while due := schedules.due(tx, DUE_BATCH):
        for stored in due:
            schedules.claim(tx, stored, next(definition_of(stored).timing.after(tx.now), None))
            schedules.record(tx, stored.id, stored.due_at or tx.now, FiringOutcome.MISSED)
        skipped += len(due)
    return skipped
