"""Who can read a channel, and which of them a project's work is not meant for."""

from dataclasses import dataclass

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
    unknown_because: str = ""
    """If this is set, nothing else is known."""


class Outsiders(BaseModel, frozen=True):
    """Readers who may not see a project. Stored: add fields with defaults."""

    organisations: frozenset[str] = frozenset()
    guests: frozenset[str] = frozenset()
    colleagues: bool = False
    """Full members. They count as one, since they come and go in a channel all the time."""
    unknown: bool = False

    def __bool__(self) -> bool:
        return bool(self.organisations or self.guests or self.colleagues or self.unknown)

    def without(self, allowed: "Outsiders") -> "Outsiders":
        return Outsiders(
            organisations=self.organisations - allowed.organisations,
            guests=self.guests - allowed.guests,
            colleagues=self.colleagues and not allowed.colleagues,
            unknown=self.unknown and not allowed.unknown,
        )


def outsiders_in(
    audience: Audience, project: Project | None, settings: Settings, identities: Identities
) -> Outsiders:
    """`project` is None once it has left the config."""
    if audience.unknown_because:
        return Outsiders(unknown=True)
    listed = {*settings.admins, *(viewers_of(project) if project else ())}
    viewers = listed.union(*((identities.members or {}).get(each, ()) for each in listed))
    is_restricted = project is not None and project.users is not None and not _lists(project, audience)
    return Outsiders(
        organisations=audience.organisations,
        guests=audience.guests - viewers,
        colleagues=is_restricted and (audience.is_public or not audience.members <= viewers),
    )


def _lists(project: Project, audience: Audience) -> bool:
    """The operator chose this channel for colleagues, and has no say in whom it is later shared with."""
    return not {audience.channel, f"#{audience.name}"}.isdisjoint(project.channels)
