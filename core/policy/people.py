"""Which actors are one person, by [people].

This only ever takes something away: a second vote, or the right to approve one's own request. Rights stay
with the id that was given them. Nothing of it is stored, so it also holds for earlier votes and requests.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Self

from core.config.settings import Settings


@dataclass(frozen=True)
class People:
    linked: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """For each id that [people] names, all the ids of that person."""

    @classmethod
    def of(cls, settings: Settings) -> Self:
        everyone = (tuple(person.ids) for person in settings.people.values())
        return cls({actor_id: ids for ids in everyone for actor_id in ids})

    def ids_of(self, actor_id: str) -> tuple[str, ...]:
        return self.linked.get(actor_id, (actor_id,))

    def with_linked_ids(self, actor_ids: Iterable[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(each for actor_id in actor_ids for each in self.ids_of(actor_id)))
