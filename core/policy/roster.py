"""Who is in which group now, as opposed to when they voted or gave a grant."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from core.policy.actors import Actor


@dataclass
class Roster:
    members: Mapping[str, Collection[str]] | None = None
    """Kept up to date by the front end that knows the groups. None until it first has."""

    def groups_of(self, person: str) -> tuple[str, ...]:
        return tuple(sorted(group for group, members in (self.members or {}).items() if person in members))

    def current(self, actor: Actor) -> Actor:
        return (
            actor if self.members is None else actor.model_copy(update={"groups": self.groups_of(actor.id)})
        )
