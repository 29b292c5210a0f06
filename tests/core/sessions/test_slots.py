"""The order in which queued runs start."""

import pytest

from core.config.people import CONSOLE_OPERATOR
from core.config.settings import Settings
from core.sessions.slots import next_in_turn
from storage.work.runs import Contender

IDS = {letter: f"U{letter * 5}" for letter in "ABCDE"} | {"O": CONSOLE_OPERATOR}


def started(slots, running, queued, **tables):
    """A run is written as its person's letter and its thread's digit. The oldest comes first."""
    settings = Settings.model_validate({"limits": {"concurrent_runs": slots}, **tables})
    runs = [(name, "running") for name in running.split()] + [(name, "queued") for name in queued.split()]
    contenders = [
        Contender(name, "shop", status, [{"id": IDS[name[0]]}], age, name)
        for age, (name, status) in enumerate(runs)
    ]
    return " ".join(run.id for run in next_in_turn(contenders, settings))


@pytest.mark.parametrize(
    ("slots", "running", "queued", "expected"),
    [
        (1, "", "A1 B1", "A1"),
        (2, "A1", "A2 A3 B1", "B1"),
        (3, "A1 A1", "A1 A1 A2", "A2"),
        (4, "", "A1 A2 A3 A4", "A1 A2 A3 A4"),
        (8, "A1 " * 6, "A2 A3", "A2"),
        (8, "A1 " * 7, "A2 B1 C1", "B1"),
        (4, "A1 B1 C1 D1", "E1", ""),
    ],
)
def test_whoever_has_least_at_work_goes_first(slots, running, queued, expected):
    assert started(slots, running, queued) == expected


def test_one_person_with_two_ids_counts_once():
    people = {"ann": {"slack": "UAAAAA", "operator": True}}
    assert started(2, "A1", "O1 C1", people=people) == "C1"
