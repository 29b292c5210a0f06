"""Slack's user object, and what it says of a person's standing."""

from pydantic import BaseModel

from bot.platforms.slack.installation import Installation
from core.policy.actors import ActorKind


class _Profile(BaseModel):
    display_name: str | None = None
    real_name: str | None = None


class _GridMembership(BaseModel):
    enterprise_id: str | None = None


class SlackUser(BaseModel):
    id: str
    name: str | None = None
    real_name: str | None = None
    team_id: str | None = None
    tz: str | None = None
    profile: _Profile = _Profile()
    enterprise_user: _GridMembership | None = None
    deleted: bool = False
    is_bot: bool = False
    is_restricted: bool = False
    is_ultra_restricted: bool = False
    is_stranger: bool = False

    @property
    def shown_name(self) -> str:
        return self.profile.display_name or self.profile.real_name or self.real_name or self.name or self.id

    @property
    def enterprise_id(self) -> str | None:
        return self.enterprise_user.enterprise_id if self.enterprise_user else None

    def standing(self, me: Installation) -> ActorKind:
        is_ours = self.team_id == me.team_id or (
            self.enterprise_id and self.enterprise_id == me.enterprise_id
        )
        if self.is_stranger or not is_ours:
            return ActorKind.OUTSIDER
        return ActorKind.GUEST if self.is_restricted or self.is_ultra_restricted else ActorKind.MEMBER
