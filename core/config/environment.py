"""The keys of a project that say what its commands need: setup, services, hosts and limits."""

from datetime import timedelta
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, ByteSize, Field, IPvAnyNetwork, model_validator

from core.config.hosts import HostPattern
from core.config.section import Section
from core.config.values import Duration, Label, Text, VariableName

SMALLEST_MEMORY = 16_000_000
LOCK_FILES = (
    *("*.lock", "*.lockb", "*.lockfile", "*-lock.json", "*-lock.yaml", "*.lock.json", "npm-shrinkwrap.json"),
    *("package.json", "pnpm-workspace.yaml", ".npmrc", ".yarnrc.yml", "pyproject.toml", "setup.py"),
    *("setup.cfg", "Pipfile", "pylock*.toml", "*requirements*.txt", "**/requirements/*.txt"),
    *("constraints*.txt", "environment.y*ml", "Cargo.toml", "go.mod", "go.sum", "Gemfile", "*.gemspec"),
    *("composer.json", "pom.xml", "build.gradle*", "libs.versions.toml", "mix.exs", "*.csproj"),
)


def _enough_memory(size: ByteSize) -> ByteSize:
    if size < SMALLEST_MEMORY:
        raise ValueError('is too little to start a shell; write it with a unit, like "4GB"')
    return size


class Service(Section):
    name: Label
    run: Text
    ready: Text | None = None
    """Tried until it succeeds. Without it, commands don't wait for the service."""
    timeout: Duration = timedelta(seconds=60)


class CommandLimits(Section):
    memory: Annotated[ByteSize, AfterValidator(_enough_memory)] = ByteSize(8_000_000_000)
    processes: Annotated[int, Field(ge=8)] = 2048
    file_size: Annotated[ByteSize, Field(gt=0)] = ByteSize(4_000_000_000)
    time: Duration = timedelta(hours=1)
    linger: Duration = timedelta(minutes=10)
    """How long background processes go on while their run waits."""


class EnvironmentSettings(Section):
    setup: Text | None = None
    setup_secrets: tuple[VariableName, ...] = ()
    setup_timeout: Duration = timedelta(minutes=30)
    lock_files: tuple[Text, ...] = LOCK_FILES
    """Patterns, as in .gitignore, of the files that decide what setup installs."""
    services: tuple[Service, ...] = ()
    network: tuple[HostPattern, ...] = ()
    private_networks: tuple[Annotated[IPvAnyNetwork, BeforeValidator(str)], ...] = ()
    """Private addresses that count as public ones."""
    limits: CommandLimits = CommandLimits()

    @model_validator(mode="after")
    def _refuse_what_cannot_work(self) -> Self:
        names = [service.name for service in self.services]
        if twin := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"two services are called '{twin}'")
        if self.setup_secrets and not self.setup:
            raise ValueError("'setup_secrets' are only for 'setup', which is not set")
        return self
