"""The [hooks.*] tables."""

from datetime import timedelta
from typing import Self

from pydantic import PositiveInt, model_validator

from core.config.projects import Mode
from core.config.section import Section
from core.config.values import Channel, Choice, Duration, Name, Text, VariableName

_FOR_NEW_SESSIONS = ("channel", "mode", "group_by", "cooldown", "runs_per_hour")


class Signature(Choice):
    STANDARD = "standard"
    GITHUB = "github"
    TOKEN = "token"


class Continues(Choice):
    PULL_REQUEST = "pull_request"


class HookSettings(Section):
    signature: Signature = Signature.STANDARD
    secret_env: VariableName
    project: Name | None = None
    channel: Channel | None = None
    prompt: Text
    when: Text | None = None
    group_by: Text | None = None
    cooldown: Duration = timedelta(minutes=15)
    mode: Mode = Mode.PLAN
    runs_per_hour: PositiveInt = 20
    continues: Continues | None = None

    @model_validator(mode="after")
    def _refuse_what_cannot_apply(self) -> Self:
        if not self.continues:
            return self
        if self.signature is not Signature.GITHUB:
            raise ValueError("'continues' reads GitHub's events, so it needs signature = \"github\"")
        if idle := [key for key in _FOR_NEW_SESSIONS if key in self.model_fields_set]:
            raise ValueError(f"'{idle[0]}' is for new sessions, and 'continues' starts none; remove it")
        return self

    @property
    def has_own_cooldown(self) -> bool:
        """With a cooldown alone, all of a hook's deliveries are one group."""
        return "cooldown" in self.model_fields_set
