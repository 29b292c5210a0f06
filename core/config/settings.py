"""Everything that the operator can set."""

from collections import Counter
from datetime import timedelta
from typing import Annotated, Self

import platformdirs
from pydantic import ByteSize, Field, PositiveFloat, PositiveInt, field_validator, model_validator

from core.config.artifacts import ArtifactSettings
from core.config.clients import Client
from core.config.database import DatabaseSettings
from core.config.hooks import HookSettings
from core.config.journeys import BrowserSettings
from core.config.knowledge import MemorySettings, SkillSettings
from core.config.mcp import McpSettings
from core.config.models import ModelSettings, Transcription, check_references
from core.config.plugins import PluginSettings
from core.config.projects import Project
from core.config.schedules import ScheduleSettings
from core.config.section import ConfigPath, Section, closest
from core.config.values import Choice, Duration, HttpUrl, Name, SlackId
from core.config.web import WebSettings
from core.config.webhooks import Webhooks


class SandboxChoice(Choice):
    AUTO = "auto"
    BUBBLEWRAP = "bubblewrap"
    NONE = "none"


class Server(Section):
    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535)] = 8080
    public_url: HttpUrl | None = None
    data_dir: ConfigPath = Field(default_factory=lambda: platformdirs.user_data_path("threadsmith"))
    sandbox: SandboxChoice = SandboxChoice.AUTO


class Slack(Section):
    api_url: HttpUrl = "https://slack.com/api/"
    admins: tuple[SlackId, ...] = ()
    rate_scale: PositiveFloat = 1


class Limits(Section):
    concurrent_runs: PositiveInt = 16
    approval_ttl: Duration = timedelta(days=3)
    idle_checkout: Duration = timedelta(days=7)
    session_retention: Duration = timedelta(days=90)
    schedule_grace: Duration = timedelta(hours=1)
    min_schedule_interval: Duration = timedelta(minutes=5)
    min_free_disk: ByteSize = ByteSize(250_000_000)


class Settings(Section):
    server: Server = Field(default_factory=Server)
    database: DatabaseSettings = DatabaseSettings()
    slack: Slack = Slack()
    limits: Limits = Limits()
    artifacts: ArtifactSettings = ArtifactSettings()
    browser: BrowserSettings = BrowserSettings()
    skills: SkillSettings = SkillSettings()
    memory: MemorySettings = MemorySettings()
    models: dict[Name, ModelSettings] = Field(default_factory=dict)
    transcription: Transcription | None = None
    projects: dict[Name, Project] = Field(default_factory=dict)
    schedules: dict[Name, ScheduleSettings] = Field(default_factory=dict)
    clients: dict[Name, Client] = Field(default_factory=dict)
    hooks: dict[Name, HookSettings] = Field(default_factory=dict)
    webhooks: Webhooks = ()
    web: WebSettings = WebSettings()
    mcp: dict[Name, McpSettings] = Field(default_factory=dict)
    plugins: dict[Name, PluginSettings] = Field(default_factory=dict)

    @field_validator("models", "projects", "schedules", "clients", "hooks", "mcp", "plugins", mode="before")
    @classmethod
    def _refuse_twin_names(cls, tables: object) -> object:
        names = Counter(name.lower() for name in tables) if isinstance(tables, dict) else Counter()
        if twins := [name for name, times in names.items() if times > 1]:
            raise ValueError(f"'{twins[0]}' is there twice; letter case doesn't tell names apart")
        return tables

    @model_validator(mode="after")
    def _check_model_names(self) -> Self:
        check_references(self.models)
        for name, project in self.projects.items():
            if project.model and project.model not in (known := self.models or ["default"]):
                raise ValueError(
                    f"projects.{name}.model: there is no [models.{project.model}]; "
                    f"did you mean '{closest(project.model, known)}'?"
                )
        return self

    @model_validator(mode="after")
    def _check_schedules_projects(self) -> Self:
        for name, schedule in self.schedules.items():
            if schedule.project not in self.projects and (schedule.project or len(self.projects) != 1):
                raise ValueError(
                    f"schedules.{name}.project: must be one of {', '.join(self.projects) or 'the projects'}"
                )
        return self

    @model_validator(mode="after")
    def _check_clients_projects(self) -> Self:
        for name, client in self.clients.items():
            if unknown := [project for project in client.projects if project not in self.projects]:
                raise ValueError(f"clients.{name}.projects: there is no [projects.{unknown[0]}]")
        return self

    @model_validator(mode="after")
    def _check_hooks_projects(self) -> Self:
        known = ", ".join(self.projects) or "the projects"
        for name, hook in self.hooks.items():
            if hook.project not in self.projects and (hook.project or len(self.projects) != 1):
                raise ValueError(f"hooks.{name}.project: must be one of {known}")
        for number, webhook in enumerate(self.webhooks):
            if not set(webhook.projects or ()) <= set(self.projects):
                raise ValueError(f"webhooks.{number}.projects: each must be one of {known}")
        return self

    @model_validator(mode="after")
    def _check_extensions_projects(self) -> Self:
        chosen = {f"mcp.{name}": each.projects for name, each in self.mcp.items()}
        chosen |= {f"plugins.{name}": each.projects for name, each in self.plugins.items()}
        for table, projects in chosen.items():
            if unknown := [project for project in projects or () if project not in self.projects]:
                raise ValueError(f"{table}.projects: there is no [projects.{unknown[0]}]")
        return self

    @model_validator(mode="after")
    def _refuse_shared_channels(self) -> Self:
        owners: dict[str, str] = {}
        for name, project in self.projects.items():
            for channel in project.channels:
                if owners.setdefault(channel, name) != name:
                    raise ValueError(f"{channel} is in the channels of both {owners[channel]} and {name}")
        return self

    @property
    def database_url(self) -> str:
        return self.database.url or f"sqlite:///{self.server.data_dir / 'threadsmith.db'}"

    @property
    def default_model(self) -> str:
        return "default" if "default" in self.models else next(iter(self.models))
