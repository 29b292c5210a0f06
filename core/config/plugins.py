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
    """Variables that it is handed. Their values are redacted like the service's own."""
    projects: Annotated[tuple[Name, ...], Field(min_length=1)] | None = None
    """The projects that it works in. Without it, all."""
    timeout: Duration = timedelta(seconds=60)
    """How long one of its tools may take."""
    listener_timeout: Duration = timedelta(seconds=10)
    """How long a listener or a subcommand may take. Other work waits behind those."""
