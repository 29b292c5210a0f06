"""The [projects.*] tables."""

import re
from typing import Self

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from core.config.checks import Checks
from core.config.environment import EnvironmentSettings
from core.config.forge import Commits, Forge
from core.config.hosts import HostPattern
from core.config.journeys import App
from core.config.section import ConfigPath, Section, beside_config
from core.config.values import Channel, Choice, Name, SlackId, Text, VariableName


class Mode(Choice):
    """From the strictest to the loosest."""

    PLAN = "plan"
    ASK = "ask"
    EDIT = "edit"
    STANDARD = "standard"
    AUTO = "auto"


class Ruling(Choice):
    ALLOW = "allow"
    ASK = "ask"
    DENY = "deny"


class Budget(Section):
    """What one run may spend before it waits for someone to press Continue."""

    steps: PositiveInt = 100
    minutes: PositiveFloat = 60
    usd: PositiveFloat = 10


class DailyBudget(Section):
    """US dollars in one UTC day."""

    project: PositiveFloat | None = None
    person: PositiveFloat | None = None


class Unattended(Choice):
    WAIT = "wait"
    DENY = "deny"


class Rule(Section):
    action: Ruling
    tool: Name | None = None
    prefix: Text | None = None
    path: Text | None = None
    host: HostPattern | None = None
    approvers: tuple[SlackId, ...] = ()
    approvals: PositiveInt = 1

    @model_validator(mode="after")
    def _refuse_what_cannot_apply(self) -> Self:
        if not (self.tool or self.prefix or self.path or self.host):
            raise ValueError("a rule needs 'tool', 'prefix', 'path' or 'host'")
        if self.host and (self.prefix or self.path or self.tool not in (None, "network")):
            raise ValueError("'host' is for the network tool alone; write two rules")
        if self.prefix and self.path:
            raise ValueError("'prefix' is for commands and 'path' is for file tools; write two rules")
        if self.path and self.tool == "bash":
            raise ValueError("a command can touch any file, so 'path' can't bind bash; use 'prefix'")
        if self.prefix and self.tool not in (None, "bash"):
            raise ValueError("'prefix' applies only to bash")
        if self.action is not Ruling.ASK and (self.approvers or self.approvals > 1):
            raise ValueError("'approvers' and 'approvals' need action = \"ask\"")
        return self


class Project(EnvironmentSettings):
    repo: Text
    branch: Text | None = None
    channels: tuple[Channel, ...] = ()
    users: tuple[SlackId, ...] | None = None
    approvers: tuple[SlackId, ...] | None = None
    self_approval: bool = True
    mode: Mode = Mode.STANDARD
    model: Name | None = None
    env: dict[VariableName, str] = Field(default_factory=dict)
    mounts: tuple[ConfigPath, ...] = ()
    concurrent_runs: PositiveInt | None = None
    budget: Budget = Budget()
    daily_usd: DailyBudget = DailyBudget()
    unattended: Unattended = Unattended.WAIT
    forge: Forge | None = None
    commits: Commits = Commits()
    rules: tuple[Rule, ...] = ()
    app: App | None = None
    checks: Checks = ()
    parallel_checks: PositiveInt = 2
    rework_rounds: NonNegativeInt = 2
    subagents: bool = True

    @field_validator("repo")
    @classmethod
    def _anchor_local_path(cls, repo: str, info: ValidationInfo) -> str:
        # Git's own rule: a colon before any slash makes it a URL or an ssh address.
        return repo if re.match(r"[^/]+:", repo) else str(beside_config(repo, info))
