from types import SimpleNamespace

import pytest

from core.agent.clearance import UNATTENDED, Cleared, Clearing
from core.config.projects import Mode, Project
from core.config.secrets import Secrets
from core.models.transcript import Reply, ToolCall
from core.policy.actors import Actor, ActorKind
from core.policy.effects import Effect
from core.policy.policy import Confinement, Policy
from core.sessions.events import WaitSettled
from core.sessions.history import Step
from core.sessions.needs import Approval, Question
from core.tools.tool import Action
from storage.work.waits import WaitStatus

CALL = ToolCall(id="call_1", provider_id="1", name="bash", arguments="{}")
COMMAND = Action("Run ls", perform=None, preview="ls", command="ls")
ALICE, NIGHT_JOB = (
    Actor(id="UALICE", name="Alice"),
    Actor(id="job", name="job", standing=ActorKind.AUTOMATION),
)


def clearing(starter, step=None, **project):
    policy = Policy(Project(repo="/r", **project), Mode.EDIT, Confinement.SANDBOX)
    run = SimpleNamespace(requesters=[starter.model_dump()])
    return Clearing(policy, run, step or Step(Reply(model="m", text="", calls=(CALL,))), Secrets({}))


@pytest.mark.parametrize("action", [COMMAND, Question(call_id=CALL.id, text="Which?")])
def test_a_project_can_deny_rather_than_wait_when_nobody_started_the_run(action):
    assert clearing(NIGHT_JOB, unattended="deny").clear(CALL, Effect.COMMAND, action).text == UNATTENDED
    assert isinstance(clearing(NIGHT_JOB).clear(CALL, Effect.COMMAND, action), Approval | Question)
    assert isinstance(
        clearing(ALICE, unattended="deny").clear(CALL, Effect.COMMAND, action), Approval | Question
    )


@pytest.mark.parametrize(("approvers", "expected"), [(["UALICE"], Cleared), (["UBOB"], Approval)])
def test_the_deciders_right_is_checked_again_before_acting(approvers, expected):
    asking = clearing(ALICE)
    card = asking.clear(CALL, Effect.COMMAND, COMMAND)
    asking.step.settled[CALL.id] = (card, WaitSettled(wait_id="w", outcome=WaitStatus.APPROVED, by=(ALICE,)))

    assert (
        type(clearing(ALICE, asking.step, approvers=approvers).clear(CALL, Effect.COMMAND, COMMAND))
        is expected
    )
