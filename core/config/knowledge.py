"""The [skills] and [memory] tables."""

from typing import Annotated

from pydantic import AfterValidator

from core.config.section import ConfigPath, Section


def skill_name(written: str) -> str:
    """The one spelling of a name, however a file, a setting or a message has it."""
    return "-".join(written.lower().split())


class SkillSettings(Section):
    enabled: bool = True
    """False takes the tool and the list of skills out of the prompt."""
    folder: ConfigPath | None = None
    """The operator's own skills, each in a folder below it."""
    disabled: tuple[Annotated[str, AfterValidator(skill_name)], ...] = ()
    """Skills to leave out, by name, whatever their source."""


class MemorySettings(Section):
    enabled: bool = True
    """Whether the agent can keep and search notes."""
