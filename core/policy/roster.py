"""The people whom the service knows without a chat: those in [people], and accounts at the OpenID provider.

Nothing here is decided once and stored. It follows from today's config and each account's last sign-in.
"""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property

from core.config.people import EMAIL, GROUP, PERSON, folded, human_ids
from core.config.settings import Settings
from core.errors import Refused
from core.policy.actors import Actor, ActorKind, viewers_of
from storage.console.accounts import Account


class NotAdmitted(Refused):
    """The provider vouches for them, but the config gives them no place."""


@dataclass(frozen=True)
class Roster:
    settings: Settings = field(default_factory=Settings)
    accounts: Mapping[str, Account] = field(default_factory=dict)
    """By id, the latest sign-in last."""

    @cached_property
    def listed(self) -> frozenset[str]:
        """Every entry of a list of users, approvers or admins."""
        return frozenset(self.settings.admins).union(*map(viewers_of, self.settings.projects.values()))

    def admit(self, account: Account) -> str | None:
        """Their name in [people], or None if only a list names them. Raises NotAdmitted for anyone else."""
        claimed = self._by_email.get(account.email)
        if claimed and account.is_verified:
            return claimed
        # Under a second id, someone in [people] could vote twice.
        if account.person in self.settings.people and not claimed:
            raise NotAdmitted(
                f"You signed in as {self.name_of(PERSON + account.person)} before, but your address is no "
                "longer the one in the config. Ask whoever runs Threadsmith to bring it up to date."
            )
        if not claimed and self._entries_for(account):
            return None
        if account.email and not account.is_verified:
            raise NotAdmitted(
                f"Your provider doesn't say that {account.email} is verified. "
                "Verify the address there, and sign in again."
            )
        raise NotAdmitted(
            f"You are signed in at your provider as {account.email or account.name}, but the config names "
            "neither you nor any of your groups. Ask whoever runs Threadsmith to add you."
        )

    def signed_in_as(self, holder: str) -> str | None:
        """The actor's id for whoever holds a link or a cookie. None once the config has no place for them."""
        if not (account := self.accounts.get(holder)):
            return holder if self.actor(holder) else None
        try:
            person = self.admit(account)
        except NotAdmitted:
            return None
        if person:
            return PERSON + person
        return None if account.person else holder

    def actor(self, actor_id: str, *, is_absent: bool = False) -> Actor | None:
        """Someone whom only a list names is a guest, so a project without `users` stays closed to them."""
        if person := self.person_of(actor_id):
            standing = ActorKind.MEMBER
        elif (account := self.accounts.get(actor_id)) and self._entries_for(account, is_absent):
            standing = ActorKind.GUEST
        else:
            return None
        name = self.name_of(actor_id) or person or actor_id
        groups = self.entries_for(actor_id, is_absent=is_absent)
        return Actor(id=actor_id, name=name, standing=standing, groups=groups)

    def person_of(self, actor_id: str) -> str | None:
        """Their name in [people]. A token is nobody in person."""
        return self._by_id.get(actor_id)

    def ids_of(self, actor_id: str) -> tuple[str, ...]:
        """All under which this person may have acted in person."""
        person = self.person_of(actor_id)
        return tuple(each for each, name in self._by_id.items() if name == person) if person else (actor_id,)

    def name_of(self, some_id: str) -> str | None:
        """For an actor, or an entry of a list."""
        if person := self.person_of(some_id):
            return self.settings.people[person].name or person
        if account := self.accounts.get(some_id):
            return account.name
        if some_id.startswith(GROUP):
            return f"the group {some_id.removeprefix(GROUP)}"
        return some_id.partition(":")[2] if some_id.startswith((PERSON, EMAIL)) else None

    def entries_for(self, actor_id: str, *, is_absent: bool = False) -> tuple[str, ...]:
        """What else stands for this actor in a list.

        Groups hold longer for what goes on while a person `is_absent`, such as a schedule. To do anything new
        takes a recent sign-in, or someone could keep a group by using only the chat.
        """
        if not (person := self.person_of(actor_id)):
            return self._entries_for(account, is_absent) if (account := self.accounts.get(actor_id)) else ()
        ids = self.ids_of(actor_id)
        accounts = [self.accounts[each] for each in ids if each in self.accounts]
        groups = self._entries_for(accounts[-1], is_absent) if accounts else ()
        # What a list gives to their id in a chat or on a forge also holds in the console.
        is_in_console = actor_id.startswith(PERSON) or actor_id in self.accounts
        named = human_ids(person, self.settings.people[person]) if is_in_console else (PERSON + person,)
        return (*(each for each in named if each != actor_id), *groups)

    def _entries_for(self, account: Account, is_absent: bool = False) -> tuple[str, ...]:
        oidc, age = self.settings.console.oidc, timedelta(seconds=time.time() - account.signed_in_at)
        is_recent = oidc and (age < oidc.session_ttl or (is_absent and age < oidc.groups_ttl))
        entries = [EMAIL + account.email] if account.is_verified else []
        entries += [GROUP + group for group in account.groups] if is_recent else []
        return tuple(each for each in entries if each in self.listed)

    @cached_property
    def _by_email(self) -> dict[str, str]:
        return {folded(person.email): name for name, person in self.settings.people.items() if person.email}

    @cached_property
    def _by_id(self) -> dict[str, str]:
        found = {each: name for name, it in self.settings.people.items() for each in human_ids(name, it)}
        verified = (each for each in self.accounts.values() if each.is_verified)
        return found | {
            each.id: self._by_email[each.email] for each in verified if each.email in self._by_email
        }
