"""Says who can settle a wait, and mentions them."""

from collections.abc import Sequence

from bot.slack.views import wording
from core.policy.actors import Actor
from core.policy.approvals import ApprovalRequirement
from core.sessions.events import Acceptors, WaitOpened
from core.sessions.needs import Question

MOST_DEMANDS_SHOWN = 4


def who_decides(opened: WaitOpened, voters: Sequence[Actor] = ()) -> str:
    askers = _askers(opened.requesters)
    if isinstance(opened.need, Question):
        return f"{askers}: {'choose, or ' if opened.need.options else ''}reply in this thread."
    return _sentences(opened.need.demands, opened.requesters, voters, "this can only be denied or stopped")


def who_accepts(acceptors: Acceptors, voters: Sequence[Actor]) -> str:
    return _sentences(acceptors.demands, acceptors.requesters, voters, "this can't be accepted here")


def _askers(requesters: Sequence[str]) -> str:
    people = [wording.mention(asker) for asker in requesters if wording.is_person(asker)]
    return wording.listing(people, "or") or "whoever set this up"


def _sentences(
    demands: Sequence[ApprovalRequirement], requesters: Sequence[str], voters: Sequence[Actor], dead_end: str
) -> str:
    voted = [voter.id for voter in voters]
    said = (_sentence(demand, requesters, voted, dead_end) for demand in demands[:MOST_DEMANDS_SHOWN])
    return " ".join(dict.fromkeys(said))


def _sentence(
    demand: ApprovalRequirement, requesters: Sequence[str], voted: Sequence[str], dead_end: str
) -> str:
    askers = _askers(requesters)
    needs = f"Needs {demand.approvals} approvals from among" if demand.approvals > 1 else "Can be decided by"
    if demand.any_user or demand.approvers is None:
        needs = needs.removesuffix(" among")
        # Mentioning every user of a project for every card would teach them all to ignore it.
        if demand.self_approval:
            return f"{needs} {askers} or any other user of this project."
        return f"{needs} any user of this project except {askers}."
    passed_over = [*voted, *(() if demand.self_approval else requesters)]
    named = [wording.mention(approver) for approver in demand.approvers if approver not in passed_over]
    has_group = any(approver.startswith("S") for approver in demand.approvers)
    if len(named) + len(voted) < demand.approvals and not has_group:
        return f"{askers}: too few others are listed as approvers, so {dead_end}."
    exception = "" if demand.self_approval else ", but not by whoever asked"
    return f"{needs} {wording.listing(named, 'and' if demand.approvals > 1 else 'or')}{exception}."


def needs_others(opened: WaitOpened) -> bool:
    """Whether those who asked can't settle it by themselves, as far as the card can tell."""
    return not isinstance(opened.need, Question) and any(
        demand.approvals > 1
        or not demand.self_approval
        or not (
            demand.any_user
            or any(each in opened.requesters or each.startswith("S") for each in demand.approvers or ())
        )
        for demand in opened.need.demands
    )
