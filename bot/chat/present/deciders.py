"""Says who can decide a card or accept changed tests, and mentions them."""

from collections.abc import Callable, Sequence

from bot.chat.message import Line, Mention, joined, plain_line
from bot.chat.present import wording
from core.policy.actors import Actor
from core.policy.approvals import ApprovalRequirement
from core.sessions.events import Acceptors, WaitOpened
from core.sessions.needs import Question

MOST_DEMANDS_SHOWN = 4
IsGroup = Callable[[str], bool]


def who_decides(opened: WaitOpened, is_group: IsGroup, voters: Sequence[Actor] = ()) -> Line:
    if isinstance(need := opened.need, Question):
        return [_askers(opened.requesters), f": {'choose, or ' if need.options else ''}reply in this thread."]
    return _sentences(need.demands, opened.requesters, voters, is_group, "this can only be denied or stopped")


def who_accepts(acceptors: Acceptors, is_group: IsGroup, voters: Sequence[Actor]) -> Line:
    return _sentences(
        acceptors.demands, acceptors.requesters, voters, is_group, "this can't be accepted here"
    )


def needs_others(opened: WaitOpened, is_group: IsGroup) -> bool:
    """Whether those who asked can't settle it by themselves, as far as the card can tell."""
    return not isinstance(opened.need, Question) and any(
        demand.approvals > 1
        or not demand.self_approval
        or not (
            demand.any_user
            or any(each in opened.requesters or is_group(each) for each in demand.approvers or ())
        )
        for demand in opened.need.demands
    )


def _askers(requesters: Sequence[str]) -> Line:
    people = [Mention(asker) for asker in requesters if wording.is_person(asker)]
    return wording.listing(people, "or") or "whoever set this up"


def _sentences(
    demands: Sequence[ApprovalRequirement],
    requesters: Sequence[str],
    voters: Sequence[Actor],
    is_group: IsGroup,
    dead_end: str,
) -> Line:
    voted = [voter.id for voter in voters]
    said = [
        _sentence(demand, requesters, voted, is_group, dead_end) for demand in demands[:MOST_DEMANDS_SHOWN]
    ]
    return joined({plain_line(each): each for each in said}.values(), " ")


def _sentence(
    demand: ApprovalRequirement,
    requesters: Sequence[str],
    voted: Sequence[str],
    is_group: IsGroup,
    dead_end: str,
) -> Line:
    askers = _askers(requesters)
    needs = f"Needs {demand.approvals} approvals from among" if demand.approvals > 1 else "Can be decided by"
    if demand.any_user or demand.approvers is None:
        needs = needs.removesuffix(" among")
        # Mentioning every user of a project for every card would teach them all to ignore it.
        if demand.self_approval:
            return [f"{needs} ", askers, " or any other user of this project."]
        return [f"{needs} any user of this project except ", askers, "."]
    passed_over = [*voted, *(() if demand.self_approval else requesters)]
    named = [Mention(approver) for approver in demand.approvers if approver not in passed_over]
    if len(named) + len(voted) < demand.approvals and not any(map(is_group, demand.approvers)):
        return [askers, f": too few others are listed as approvers, so {dead_end}."]
    exception = "" if demand.self_approval else ", but not by whoever asked"
    return [f"{needs} ", wording.listing(named, "and" if demand.approvals > 1 else "or"), f"{exception}."]
