"""Which queued runs get the free slots. Nobody's many threads or sub-agents keep the others waiting."""

from collections import Counter
from collections.abc import Iterator, Sequence

from core.config.settings import Settings
from core.policy.people import People
from storage.work.runs import Contender, RunStatus

SLOTS_PER_RESERVED = 8
"""The last slots are for people who have none, since a run may keep its slot for hours."""


def next_in_turn(contenders: Sequence[Contender], settings: Settings) -> Iterator[Contender]:
    """First the person with the fewest at work, then the thread with the fewest, then the oldest run.

    A full project holds up no other.
    """
    people, slots = People.of(settings), settings.limits.concurrent_runs
    by_person, by_thread, by_project = Counter[str](), Counter[str](), Counter[str]()

    def person(run: Contender) -> str:
        return people.ids_of(run.starter)[0]

    def count(run: Contender) -> None:
        by_person[person(run)] += 1
        by_thread[run.thread] += 1
        by_project[run.project] += 1

    def may_start(run: Contender) -> bool:
        project = settings.projects.get(run.project)
        if project and project.concurrent_runs and by_project[run.project] >= project.concurrent_runs:
            return False
        return by_project.total() < slots - (slots // SLOTS_PER_RESERVED if by_person[person(run)] else 0)

    for run in contenders:
        if run.status == RunStatus.RUNNING:
            count(run)
    queued = [run for run in contenders if run.status == RunStatus.QUEUED]
    while queued := [run for run in queued if may_start(run)]:
        chosen = min(queued, key=lambda run: (by_person[person(run)], by_thread[run.thread], run.created_at))
        queued.remove(chosen)
        count(chosen)
        yield chosen
