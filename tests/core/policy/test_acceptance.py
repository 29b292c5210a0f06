"""Who may accept changed tests."""

import pytest

from core.config.projects import Mode, Project
from core.policy.actors import Actor, ActorKind
from core.policy.approvals import Quorum
from core.policy.people import People
from core.policy.policy import Deny, judge_acceptance

LEAD, GUARD = Actor(id="ULEAD", name="Lee"), Actor(id="UGUARD", name="Gus")


def project(*rules, **settings):
    rules = [{"tool": "accept_tests"} | rule for rule in rules]
    return Project.model_validate({"repo": "https://example.com/a.git", "rules": rules} | settings)


@pytest.mark.parametrize("mode", list(Mode))
@pytest.mark.parametrize("paths", [[], ["test_a.py"]])
def test_in_every_mode_it_takes_a_person(mode, paths):
    demands = judge_acceptance(project({"action": "allow"}, mode=mode), paths).demands
    hook = Actor(id="hook:ci", name="ci", standing=ActorKind.AUTOMATION, approver=True)

    assert [Quorum(demands, (), People()).is_met(voters) for voters in ([], [hook], [LEAD])] == [
        False,
        False,
        True,
    ]


def test_each_covered_file_needs_its_own_approvers():
    rules = (
        {"action": "ask", "path": "security/", "approvers": ["UGUARD"]},
        {"action": "deny", "path": "frozen/"},
    )
    guarded = project(*rules, approvers=["ULEAD"])
    demands = judge_acceptance(guarded, ["security/test_a.py", "test_b.py"]).demands

    assert [Quorum(demands, (), People()).is_met(voters) for voters in ([LEAD], [GUARD], [LEAD, GUARD])] == [
        False,
        False,
        True,
    ]
    assert isinstance(judge_acceptance(guarded, ["test_b.py", "frozen/test_c.py"]), Deny)
