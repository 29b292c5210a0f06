"""Says who can settle a wait, and mentions them."""

from collections.abc import Sequence

from bot.slack.views import wording
from core.policy.actors import Actor
from core.policy.demands import Demand
from core.sessions.events import WaitOpened
from core.sessions.needs import Question

MOST_DEMANDS_SHOWN = 4


def who_decides(opened: WaitOpened, voters: Sequence[Actor] = ()) -> str:
    people = [wording.mention(asker) for asker in opened.requesters if wording.is_person(asker)]
    askers = wording.listing(people, "or") or "whoever set this up"
    if isinstance(opened.need, Question):
        return f"{askers}: {'choose, or ' if opened.need.options else ''}reply in this thread."
    demands = opened.need.demands[:MOST_DEMANDS_SHOWN]
    voted = [voter.id for voter in voters]
    return " ".join(dict.fromkeys(_sentence(demand, askers, opened.requesters, voted) for demand in demands))


def _sentence(demand: Demand, askers: str, requesters: Sequence[str], voted: Sequence[str]) -> str:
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
        return f"{askers}: too few others are listed as approvers, so this can only be denied or stopped."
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
