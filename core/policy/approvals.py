"""Whose approval a call needs, and whether it has it."""

from collections.abc import Collection, Sequence

from pydantic import BaseModel

from core.policy.actors import Actor, ActorKind


class ApprovalRequirement(BaseModel, frozen=True):
    reason: str
    approvers: tuple[str, ...] | None
    """None means every full member."""
    approvals: int = 1
    self_approval: bool = True
    any_user: bool = False
    """The operator named no approvers, so they are simply the project's users."""
    exclusive: bool = False
    """It is for these very people, not for the project's approvers at large."""

    def names(self, actor: Actor) -> bool:
        if actor.standing is ActorKind.CLIENT:
            return actor.approver and not self.exclusive
        return actor.standing is not ActorKind.AUTOMATION and actor.is_among(self.approvers)

    def counts(self, voter: Actor, requesters: Collection[str]) -> bool:
        return self.names(voter) and (self.self_approval or voter.id not in requesters)


def all_met(
    demands: Sequence[ApprovalRequirement], voters: Sequence[Actor], requesters: Collection[str]
) -> bool:
    return all(
        sum(demand.counts(voter, requesters) for voter in voters) >= demand.approvals for demand in demands
    )
