"""The [schedules.*] tables."""

from typing import Annotated

from pydantic import AfterValidator, field_validator

from core.config.projects import Mode
from core.config.section import Section
from core.config.timing import checked_cron, checked_zone
from core.config.values import Channel, Name, SlackId, Text


class ScheduleSettings(Section):
    cron: Annotated[str, AfterValidator(checked_cron)]
    timezone: Annotated[str, AfterValidator(checked_zone)] = "UTC"
    project: Name | None = None
    channel: Channel | None = None
    prompt: Text
    mode: Mode | None = None
    owner: SlackId | None = None
    allow: tuple[Text, ...] = ()

    @field_validator("channel")
    @classmethod
    def _require_an_id(cls, channel: str) -> str:
        if channel.startswith("#"):
            raise ValueError(
                "give the channel's id, such as C0123; it is at the foot of the channel's About tab"
            )
        return channel
