"""Runs, sessions and events as the API shows them. Only what is named here leaves the service."""

import time
from collections.abc import Sequence
from typing import Any

from bot.api import payloads
from bot.api.event_payloads import AnyEvent, Event
from bot.chat.present.wording import covered
from core.artifacts.events import ArtifactChanged
from core.checks import wording
from core.checks.judging.measures import MOST_KEPT
from core.git.trees import FileChange
from core.memory import privacy
from core.screen.findings import listing
from core.sessions import events, family
from core.sessions.events import (
    ChangedTestsAccepted,
    ChangedTestsVoted,
    ChecksFinished,
    ChecksStarted,
    Pushed,
    ReworkRequested,
    RunEnded,
    SnapshotTaken,
    SubagentProgressed,
)
from core.sessions.log import Entry
from core.sessions.needs import Approval, MoreBudget, Need, Question, parse_need
from core.sessions.standing import Standing
from core.sessions.verbs.changed_tests import ChangedTestsReview
from core.sessions.verdicts import ChangedTests, Report
from storage.database import Transaction
from storage.files.artifacts import Artifact
from storage.work import run_facts, runs, sessions
from storage.work.runs import Run, RunStatus
from storage.work.sessions import Session
from storage.work.waits import Wait


def describe_run(tx: Transaction, run: Run) -> payloads.Run:
    pending = run_facts.pending_waits(tx, run, list(family.awaited_companions(tx, run)))
    waiting_for = [shown for wait in pending if (shown := describe_wait(wait))]
    row = run_facts.last_event(tx, run, "run_ended") if run.ended_at else None
    ended = RunEnded.model_validate_json(row.data) if row else None
    saved = run_facts.last_event(tx, run, "snapshot_taken")
    whole = SnapshotTaken.model_validate_json(saved.data).change if saved else None
    # To a client, waiting means waiting for a person.
    is_held_by_others = run.status == RunStatus.WAITING and not waiting_for
    return payloads.Run(
        id=run.id,
        session_id=run.session_id,
        project=run.project,
        title=sessions.get(tx, run.session_id).title,
        status=RunStatus.RUNNING if is_held_by_others else run.status,
        answer=answer_of(ended) if ended else None,
        **describe_verdict(ended.checks if ended else None),
        **_describe_changes([FileChange.model_validate(each) for each in run.changes]),
        base_branch=whole.base.branch if whole else None,
        commits=whole.commits if whole else 0,
        notes=list(ended.notes) if ended else [],
        other_changes=[each.model_dump() for each in ended.other_changes] if ended else [],
        usage=_usage(tx, run),
        waiting_for=waiting_for,
        created_at=run.created_at,
        ended_at=run.ended_at,
        next_run_id=run_facts.successor_id(tx, run) if ended else None,
    )


def _describe_changes(changes: Sequence[FileChange]) -> dict[str, Any]:
    """Both names of a renamed file, or a client that guards a path would miss its being moved away."""
    return {
        "changed_files": sorted(path for each in changes for path in each.paths),
        "renamed_files": {each.path: each.renamed_from for each in changes if each.renamed_from},
    }


def describe_wait(wait: Wait) -> payloads.Wait | None:
    """None for a wait that no person can settle."""
    if not (asked := describe_need(parse_need(wait.need))):
        return None
    return payloads.Wait(
        id=wait.id,
        status=wait.status,
        session_id=wait.session_id,
        run_id=wait.run_id,
        approved_by=[vote["id"] for vote in wait.votes],
        created_at=wait.created_at,
        expires_at=wait.expires_at,
        **asked,
    )


def describe_need(need: Need) -> dict[str, Any]:
    match need:
        case Question():
            return {"kind": need.kind, "title": need.text, "options": need.options, "multiple": need.multiple}
        case Approval():
            shown = {"tool": need.intent.tool, "preview": need.preview, "unconfined": need.unconfined}
            pictures = [shot.blob for shot in need.pictures]
            covers = {"pictures": pictures, "grantable": list(map(covered, need.grantable))}
            return {"title": need.title, **covers, **shown, **_demanded(need)}
        case MoreBudget():
            return {"title": f"The run reached {need.limit}. Approve to go on.", **_demanded(need)}
    return {}


def describe_session(tx: Transaction, session: Session) -> payloads.Session:
    latest = runs.latest(tx, session.id)
    own = {"latest_run_id": latest and latest.id, "last_event": session.last_seq}
    own["headline"] = session.standing and Standing(session.standing).headline
    return payloads.Session.model_validate(vars(session) | own)


def describe_report(report: Report) -> payloads.Report:
    judged = describe_verdict(report)
    own = {"cause": judged.pop("reason"), "shown": judged.pop("evidence")}
    return payloads.Report.model_validate(report.model_dump(mode="json") | judged | own)


def describe_verdict(report: Report | None) -> dict[str, Any]:
    """The fields of `payloads.Judged`."""
    if not report:
        return dict.fromkeys(payloads.Judged.model_fields)
    told: dict[str, Any] = {"sentences": wording.shown(report), "accepted_by": report.accepted_by}
    if lines := report.shown.lines_not_run:
        told["lines_not_run"] = {"first": lines.first[:MOST_KEPT], "count": lines.count}
    return {
        "verdict": report.verdict,
        "headline": report.headline,
        "reason": report.why_unverified,
        "evidence": report.shown.model_dump(mode="json") | told,
        "changed_tests": report.changed_tests and _changed_tests(report.changed_tests),
    }


def describe_acceptance(review: ChangedTestsReview, check_run_id: str | None = None) -> payloads.Acceptance:
    return payloads.Acceptance(
        changed_tests=_changed_tests(review.changes),
        status=review.status,
        approvals_needed=max((demand.approvals for demand in review.acceptors.demands), default=0),
        approved_by=[voter.id for voter in review.voters],
        check_run_id=check_run_id,
    )


def _changed_tests(changes: ChangedTests) -> payloads.ChangedTests:
    return payloads.ChangedTests.model_validate(changes.model_dump() | {"files": sorted(changes.files)})


def describe_artifact(artifact: Artifact) -> payloads.Artifact:
    return payloads.Artifact.model_validate(vars(artifact) | {"link": artifact.live_link(time.time())})


def _demanded(need: Approval | MoreBudget) -> dict[str, Any]:
    return {
        "kind": need.kind,
        "reasons": [demand.reason for demand in need.demands],
        "approvals_needed": max((demand.approvals for demand in need.demands), default=1),
    }


def answer_of(ended: RunEnded) -> str:
    return ended.text or (f"Stopped by {ended.stopped_by.name}." if ended.stopped_by else "")


def _usage(tx: Transaction, run: Run) -> payloads.Usage:
    spent = run_facts.spent(tx, run)
    return payloads.Usage(
        steps=run.steps,
        seconds=round(run.seconds, 3),
        input_tokens=spent.input_tokens,
        cached_tokens=spent.cached_tokens,
        output_tokens=spent.output_tokens,
        usd=spent.usd if spent.priced_calls or not spent.calls else None,
        unpriced_calls=spent.unpriced_calls,
    )


def describe_event(session_id: str, entry: Entry) -> AnyEvent | None:
    """None for one that is the service's own business."""
    if (own := _own_fields(session_id, entry)) is None:
        return None
    stamp = {"id": entry.seq, "session_id": session_id, "run_id": entry.run_id, "at": entry.at}
    return Event.model_validate({"type": entry.event.kind} | own | stamp).root


def _own_fields(session_id: str, entry: Entry) -> dict[str, Any] | None:
    match event := entry.event:
        case (
            events.MessageReceived()
            | events.RunOpened()
            | events.RunQueued()
            | events.RunAdmitted()
            | events.CallFinished()
            | events.VoteCast()
            | events.WaitSettled()
            | ChecksStarted()
            | ChangedTestsVoted()
            | ArtifactChanged()
        ):
            # The public model keeps only its own fields of these.
            return event.model_dump(mode="json")
        case ChecksFinished():
            return {"report": describe_report(event.report)}
        case ChangedTestsAccepted():
            return {"changes_id": event.changes.id, "by": [voter.model_dump() for voter in event.by]}
        case events.ModelReplied():
            reply = privacy.screened(event.reply, reader=None)
            calls = [{"id": call.id, "tool": call.name, "arguments": call.arguments} for call in reply.calls]
            return {"type": "reply", "text": reply.text, "calls": calls}
        case events.CallStarted():
            return {"call_id": event.call_id, "tool": event.intent.tool, "title": event.title}
        case events.TodosChanged():
            return event.model_dump(mode="json") | {"type": "todos"}
        case (
            events.Noticed() | events.CheckoutRebuilt() | events.CheckoutTooLarge() | events.WorkHandedOver()
        ):
            return {"type": "notice", "text": event.text}
        case events.FollowingNoticed():
            return {"type": "notice", "text": event.line}
        case events.PullRequestSeen() if event.text:
            return {"type": "notice", "text": f"Pull request #{event.number}: {event.text}"}
        case events.AgentSaid():
            return {"type": "notice", "text": f"The agent says: {event.text}"}
        case events.SecretsFound():
            way_on = f"\nAn approver can let a false alarm through: !allow {event.stop_id}" * (
                not event.is_final
            )
            found = f"Stopped for what looks like a secret: {event.step}\n{listing(event.findings)}"
            return {"type": "notice", "text": found + way_on}
        case events.SecretsLetThrough():
            return {
                "type": "notice",
                "text": f"Let through by {event.actor.name}:\n{listing(event.findings)}",
            }
        case SubagentProgressed():
            return {"type": "notice", "text": f"{event.name}: {event.title}"}
        case ReworkRequested():
            return {"type": "notice", "text": f"Rework {event.round} of {event.most_rounds}: {event.cause}"}
        case events.WaitOpened() if asked := describe_need(event.need):
            place = {"id": event.wait_id, "session_id": session_id, "run_id": entry.run_id}
            state = {"status": "pending", "created_at": entry.at, "expires_at": event.expires_at}
            return {"wait": asked | place | state}
        case Pushed(destination=to):
            return {"branch": to.branch, "commit": event.commit, "url": to.url}
        case events.RunEnded():
            outcome = {"status": event.status, **describe_verdict(event.checks)}
            return outcome | {"answer": answer_of(event), **_describe_changes(event.changes)}
    return None
