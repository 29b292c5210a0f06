"""Who can read a channel, and which of them a project's work is not meant for."""

from dataclasses import dataclass
from typing import Protocol

from pydantic import BaseModel

from core.config.projects import Project
from core.config.settings import Settings
from core.policy.actors import viewers_of
from core.policy.identities import Identities


@dataclass(frozen=True)
class Audience:
    """Everyone who can read a channel."""

    channel: str
    name: str = ""
    is_public: bool = False
    """Every full member can read it, also without joining."""
    members: frozenset[str] = frozenset()
    """The full members who are in it. They are left out where it is public."""
    guests: frozenset[str] = frozenset()
    organisations: frozenset[str] = frozenset()
    """The other ones that it is shared with, or soon will be."""
    repository_of: frozenset[str] | None = None
    """For a repository's issues and pull requests, the projects whose code it holds."""
    is_world: bool = False
    """The repository is a public one."""
    unknown_because: str = ""
    """If this is set, nothing else is known but `repository_of`."""

    @property
    def is_repository(self) -> bool:
        return self.repository_of is not None


class Audiences(Protocol):
    async def audience(self, channel_id: str) -> Audience | None:
        """None for a direct message. If it can't be found out, `unknown_because` says why."""


class Outsiders(BaseModel, frozen=True):
    """Readers who may not see a project. Stored: add fields with defaults."""

    organisations: frozenset[str] = frozenset()
    guests: frozenset[str] = frozenset()
    colleagues: bool = False
    """Full members. They count as one, since they come and go in a channel all the time."""
    repository: bool = False
    """Those who can read another project's private repository."""
    world: bool = False
    """Nobody can allow this."""
    unknown: bool = False

    def __bool__(self) -> bool:
        return any(value for _, value in self)

    def without(self, allowed: "Outsiders") -> "Outsiders":
        return Outsiders(
            organisations=self.organisations - allowed.organisations,
            guests=self.guests - allowed.guests,
            colleagues=self.colleagues and not allowed.colleagues,
            repository=self.repository and not allowed.repository,
            world=self.world,
            unknown=self.unknown and not allowed.unknown,
        )


def outsiders_in(audience: Audience, name: str, settings: Settings, identities: Identities) -> Outsiders:
    """The project of that name may have left the config."""
    if audience.repository_of is not None:
        # Whoever can read an issue can read the code beside it.
        if name in audience.repository_of:
            return Outsiders()
        is_world = audience.is_world or bool(audience.unknown_because)
        forges = (settings.projects[each].forge for each in audience.repository_of & settings.projects.keys())
        is_listed = any(name in forge.readers_may_see for forge in forges if forge)
        return Outsiders(world=is_world, repository=not (is_world or is_listed))
    if audience.unknown_because:
        return Outsiders(unknown=True)
    project = settings.projects.get(name)
    listed = {*settings.admins, *(viewers_of(project) if project else ())}
    viewers = listed.union(*((identities.members or {}).get(each, ()) for each in listed))
    readers, entries_for = audience.members | audience.guests, identities.roster.entries_for
    viewers |= {each for each in readers if not listed.isdisjoint(entries_for(each))}
    is_restricted = project is not None and project.users is not None and not _lists(project, audience)
    return Outsiders(
        organisations=audience.organisations,
        guests=audience.guests - viewers,
        colleagues=is_restricted and (audience.is_public or not audience.members <= viewers),
    )


def _lists(project: Project, audience: Audience) -> bool:
    """The operator chose this channel for colleagues, and has no say in whom it is later shared with."""
    return not {audience.channel, f"#{audience.name}"}.isdisjoint(project.channels)
