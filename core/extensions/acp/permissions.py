"""Judges an agent's request for permission as the gateway would judge the same call of ours."""

from dataclasses import dataclass

from core.agent.calls.policy_check import AllowedCall, CallDecision, PolicyCheck, turned_down
from core.extensions.acp.calls import MOST_PATHS, AgentCall
from core.extensions.acp.recorder import AgentRecorder
from core.models.transcript import Reply, ToolCall
from core.policy.effects import Intent
from core.policy.policy import Ask, Deny, Policy
from core.sessions.events import (
    CallFinished,
    CallStarted,
    HostAllowed,
    ModelReplied,
    Outcome,
    WaitOpened,
    WaitSettled,
)
from core.sessions.history import History, Step
from core.sessions.needs import Approval
from core.tools.tool import Action, ToolResult
from storage.work.waits import WaitStatus

LONGEST_PREVIEW = 200_000
TOO_MUCH = "Not run: it is too much for one decision. Ask for it in smaller pieces, a file at a time."
OPENS = "This also opens {host} to the agent and its commands for the rest of the run.\n"
LAPSED = "Not run: its approval no longer holds."


@dataclass(frozen=True)
class UnusedApproval:
    """An approved call that the agent has yet to make again. Its start uses it up."""

    call: ToolCall
    shown: Approval
    settled: WaitSettled


@dataclass(frozen=True)
class PendingApproval:
    call: ToolCall
    approval: Approval


def unused_approvals(history: History, run_id: str) -> list[UnusedApproval]:
    calls = {call.id: call for each in history.all(ModelReplied, run_id) for call in each.reply.calls}
    used = {each.call_id for each in history.all(CallStarted, run_id)}
    used |= {each.call_id for each in history.all(CallFinished, run_id)}
    needs = {each.wait_id: each.need for each in history.all(WaitOpened, run_id)}
    return [
        UnusedApproval(calls[need.call_id], need, settled)
        for settled in history.all(WaitSettled, run_id)
        if settled.outcome is WaitStatus.APPROVED
        and isinstance(need := needs.get(settled.wait_id), Approval)
        and need.call_id in calls.keys() - used
    ]


async def decide(recorder: AgentRecorder, policy: Policy, call: AgentCall) -> bool | PendingApproval:
    """A yes or a no is in the log before the agent hears it."""
    journal, intents = recorder.journal, await call.intents(recorder.workspace)
    intent = max(intents, key=lambda each: _strictness(policy, each))
    basis = call.basis(intents)
    unused = unused_approvals(journal.history, journal.run.id)
    grant = next((each for each in unused if each.shown.basis == basis), None)
    logged = grant.call if grant else recorder.tool_call(call, intent)
    step = Step(Reply(model="", text=""), settled={logged.id: (grant.shown, grant.settled)} if grant else {})
    preview = (OPENS.format(host=intent.host) if intent.host else "") + call.preview
    action = Action(
        recorder.title(call), _by_the_agent, preview, basis, intent.command, intent.path, intent.host
    )
    decision: CallDecision = PolicyCheck(policy, journal.run, step, recorder.secrets).decide(
        logged, intent.effect, action
    )
    if _is_too_much(policy, call, intents):
        decision = turned_down(logged, TOO_MUCH)
    if isinstance(decision, Approval):
        if not grant:
            return PendingApproval(logged, decision)
        await recorder.finish(logged.id, Outcome.SKIPPED, LAPSED)
        return await decide(recorder, policy, call)
    if not grant:
        await recorder.reply(logged)
    if isinstance(decision, CallFinished):
        await journal.record(decision)
        return False
    assert isinstance(decision, AllowedCall)
    opened = [HostAllowed(host=intent.host)] if intent.host else []
    await journal.record_unless_stopped(recorder.started(logged.id, call, intent, decision.because), *opened)
    call.logged_as, call.is_allowed = logged.id, True
    return True


def _strictness(policy: Policy, intent: Intent) -> tuple[bool, bool]:
    judged = policy.judge(intent)
    return isinstance(judged, Deny), isinstance(judged, Ask)


def _is_too_much(policy: Policy, call: AgentCall, intents: list[Intent]) -> bool:
    """A card has one set of approvers, and shows the whole call."""
    demands = {judged.demands for judged in map(policy.judge, intents) if isinstance(judged, Ask)}
    is_unshowable = bool(demands) and len(call.preview) > LONGEST_PREVIEW
    return len(call.paths) > MOST_PATHS or len(demands) > 1 or is_unshowable


async def _by_the_agent() -> ToolResult:
    raise AssertionError("The agent performs its own calls.")
