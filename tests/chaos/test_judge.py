"""Each invariant's check can fail."""

from collections import Counter
from random import Random

import pytest

from tests.chaos import plan
from tests.chaos.evidence import Evidence, Post
from tests.chaos.judge import INVARIANTS, judge
from tests.chaos.plan import Kind, Request, Size, Step, Talk

STEPS = [
    Step("ran", Kind.OUTPUT),
    Step("cut", Kind.COMMAND),
    Step("denied", Kind.COMMAND, denied=True),
    Step("link", Kind.PUBLISH),
]
TALKS = [Talk("talk", [REQUEST := Request("ask", STEPS)], is_scheduled=True)]
ANSWER, LINK, FILE = Post(REQUEST.answer), Post("", buttons=("Revoke",)), Post("", files=("ran.txt",))
TOLD = ["[Exit code 0.]", "Interrupted: its outcome is unknown.", "Denied.", "Published."]
LOST, TWICE, CHANGE, ANSWERS, STUCK, RUNNING, TAKEOVER, ERRORS = INVARIANTS


def broken(**changes):
    clean = {
        "acknowledged": {"ask"},
        "heard": Counter(ask=1),
        "results": {"ask": [*TOLD, "ran"]},
        "executions": Counter(ran=1, cut=1),
        "threads": {"talk": [LINK, FILE, ANSWER]},
        "reactions": {"ask": {"warning"}},
        "announcements": Counter(talk=1),
        "webhooks": {REQUEST.answer: {"one id"}},
        "takeovers": [(2, 29)],
    }
    return [name for name, violations in judge(TALKS, Evidence(**clean | changes)).items() if violations]


def test_a_clean_run_passes_whether_or_not_a_command_that_was_cut_off_had_its_effect():
    assert broken() == broken(executions=Counter(ran=1)) == []


@pytest.mark.parametrize(("posts", "violations"), [([], 0), ([LINK], 1)])
def test_a_publication_that_was_denied_must_have_no_link(posts, violations):
    talk = Talk("talk", [Request("ask", [Step("link", Kind.PUBLISH, denied=True)])])
    seen = Evidence(results={"ask": ["Denied."]}, threads={"talk": posts})
    assert len(judge([talk], seen)[TWICE]) == violations


@pytest.mark.parametrize(
    ("changes", "invariant"),
    [
        ({"heard": Counter()}, LOST),
        ({"undecided": ["a card"]}, LOST),
        ({"given_up": ["an inbox row"]}, LOST),
        ({"heard": Counter(ask=2)}, TWICE),
        ({"executions": Counter(ran=2)}, TWICE),
        ({"executions": Counter(ran=1, cut=2)}, TWICE),
        ({"executions": Counter(ran=1, denied=1)}, TWICE),
        ({"executions": Counter()}, TWICE),
        ({"threads": {"talk": [LINK, LINK, FILE, ANSWER]}}, TWICE),
        ({"threads": {"talk": [FILE, ANSWER]}}, TWICE),
        ({"announcements": Counter(talk=2)}, TWICE),
        ({"announcements": Counter()}, TWICE),
        ({"results": {"ask": [*TOLD, "an empty ledger"]}}, CHANGE),
        ({"results": {"ask": [*TOLD, "ran ran"]}}, CHANGE),
        ({"threads": {"talk": [LINK, ANSWER]}}, CHANGE),
        ({"threads": {"talk": [LINK, FILE, FILE, ANSWER]}}, CHANGE),
        ({"threads": {"talk": [LINK, FILE, Post("I set this request aside.")]}, "results": {}}, ANSWERS),
        ({"threads": {"talk": [LINK, FILE, ANSWER, ANSWER]}}, ANSWERS),
        ({"webhooks": {}}, ANSWERS),
        ({"webhooks": {REQUEST.answer: {"one id", "another"}}}, ANSWERS),
        ({"unfinished": ["a run"]}, STUCK),
        ({"reactions": {"ask": {"warning", "eyes"}}}, STUCK),
        ({"threads": {"talk": [Post("Working", buttons=("Stop",)), LINK, FILE, ANSWER]}}, STUCK),
        ({"processes": ["12: sleep"]}, RUNNING),
        ({"takeovers": [(2, 31)]}, TAKEOVER),
        ({"errors": ["a traceback"]}, ERRORS),
    ],
)
def test_each_fault_breaks_its_own_invariant(changes, invariant):
    assert broken(**changes) == [invariant]


def test_the_seed_fixes_the_plan():
    def drawn(seed):
        return plan.talks(Random(seed), Size()), plan.blows(Random(seed), Size(), nodes=2)

    talks, blows = drawn(1)
    assert (talks, blows) == drawn(1) != drawn(2)
    assert (len(talks), sum("kill" in blow for blow in blows), set(blows)) == (100, 50, set(plan.Blow))
