"""The [schedules.*] tables."""

from typing import Annotated

from pydantic import AfterValidator, field_validator

from core.config.projects import Mode
from core.config.section import Section
from core.config.timing import checked_cron, checked_zone
from core.config.values import Channel, Name, SlackId, Text


class ScheduleSettings(Section):
    cron: Annotated[str, AfterValidator(checked_cron)]
    """A crontab expression."""
    timezone: Annotated[str, AfterValidator(checked_zone)] = "UTC"
    """The zone that it is read in."""
    project: Name | None = None
    """Needed when there are several."""
    channel: Channel | None = None
    """The id, not the name, of the channel that it posts in."""
    prompt: Text
    """The request."""
    mode: Mode | None = None
    """Never looser than the project's."""
    owner: SlackId | None = None
    """Whose rights it has, and who hears of failures."""
    allow: tuple[Text, ...] = ()
    """What it [may do without asking](schedules.md#approvals)."""

    @field_validator("channel")
    @classmethod
    def _require_an_id(cls, channel: str) -> str:
        if channel.startswith("#"):
            raise ValueError(
                "give the channel's id, such as C0123; it is at the foot of the channel's About tab"
            )
        return channel
