"""The [plugins.*] tables. A table is what enables a plugin."""

from datetime import timedelta
from typing import Annotated, Any

from pydantic import Field

from core.config.section import Section
from core.config.values import Duration, Name, VariableName


class PluginSettings(Section):
    options: dict[str, Any] = Field(default_factory=dict)
    """The plugin's own settings."""
    secrets: tuple[VariableName, ...] = ()
    projects: Annotated[tuple[Name, ...], Field(min_length=1)] | None = None
    """Without it, all."""
    timeout: Duration = timedelta(seconds=60)
    """For a tool."""
    listener_timeout: Duration = timedelta(seconds=10)
    """For a listener or a subcommand, which other work waits behind."""
