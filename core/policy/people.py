"""Which actors are one person, by [people].

This only ever takes something away: a second vote, or the right to approve one's own request. What a list
gives them is in `roster.py`. Nothing of it is stored, so it also holds for earlier votes and requests.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Self

from core.config.people import all_ids, is_console_id
from core.config.settings import Settings


@dataclass(frozen=True)
class People:
    linked: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """For each id that [people] names, all the ids of that person."""

    @classmethod
    def of(cls, settings: Settings, accounts: Mapping[str, str | None] | None = None) -> Self:
        """`accounts` says whose each account at the OpenID provider is."""
        everyone = (
            (*all_ids(name, person), *(each for each, owner in (accounts or {}).items() if owner == name))
            for name, person in settings.people.items()
        )
        return cls({actor_id: ids for ids in everyone for actor_id in ids})

    def ids_of(self, actor_id: str) -> tuple[str, ...]:
        return self.linked.get(actor_id, (actor_id,))

    def with_linked_ids(self, actor_ids: Iterable[str]) -> tuple[str, ...]:
        """For cards to mention. The console's ids stay apart, since each would repeat the same name."""
        found = (
            each
            for actor_id in actor_ids
            for each in self.ids_of(actor_id)
            if each == actor_id or not (is_console_id(each) or is_console_id(actor_id))
        )
        return tuple(dict.fromkeys(found))

    def is_among(self, actor_id: str, actor_ids: Iterable[str]) -> bool:
        return not set(self.ids_of(actor_id)).isdisjoint(actor_ids)
