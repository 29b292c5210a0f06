"""Who an actor is now, as opposed to when they voted or gave a grant: groups, a token's rights, other ids."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from core.config.people import CONSOLE_OPERATOR, client_id
from core.config.settings import Settings
from core.policy.actors import Actor, ActorKind
from core.policy.people import People


@dataclass
class Identities:
    members: Mapping[str, Collection[str]] | None = None
    """Kept up to date by the front end that knows the groups. None until it first has."""
    clients: Mapping[str, Actor] = field(default_factory=dict)
    people: People = field(default_factory=People)

    def groups_of(self, person: str) -> tuple[str, ...]:
        return tuple(sorted(group for group, members in (self.members or {}).items() if person in members))

    def current(self, actor: Actor) -> Actor:
        if actor.standing is ActorKind.CLIENT:
            return self.clients.get(actor.id) or Actor(
                id=actor.id, name=actor.name, standing=ActorKind.CLIENT
            )
        return (
            actor if self.members is None else actor.model_copy(update={"groups": self.groups_of(actor.id)})
        )


def hook_id(name: str) -> str:
    return f"hook:{name}"


def identities_of(settings: Settings) -> Identities:
    operator = Actor(
        id=CONSOLE_OPERATOR,
        name="the operator",
        standing=ActorKind.CLIENT,
        admin=True,
        projects=tuple(settings.projects),
        approver=True,
    )
    clients = [
        Actor(
            id=client_id(name),
            name=name,
            standing=ActorKind.CLIENT,
            projects=each.projects,
            approver=each.approver,
        )
        for name, each in settings.clients.items()
    ]
    return Identities(clients={actor.id: actor for actor in (operator, *clients)}, people=People.of(settings))
