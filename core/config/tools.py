"""The [skills], [memory] and [web] tables."""

from typing import Annotated, Self

from pydantic import AfterValidator, model_validator

from core.config.section import ConfigPath, Section
from core.config.values import CaseInsensitiveEnum, HttpUrl, VariableName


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


class SearchEngine(CaseInsensitiveEnum):
    SEARXNG = "searxng"
    BRAVE = "brave"


class WebSettings(Section):
    search: SearchEngine | None = None
    """The engine. Without one, `web_search` is not offered."""
    search_url: HttpUrl | None = None
    """Your SearXNG. For Brave, only to replace its usual endpoint."""
    search_key_env: VariableName | None = None
    """The variable that holds Brave's key. SearXNG is sent it as a bearer token."""

    @model_validator(mode="after")
    def _require_what_the_engine_needs(self) -> Self:
        if not self.search and (self.search_url or self.search_key_env):
            raise ValueError('say which engine it is, with search = "searxng" or "brave"')
        if self.search is SearchEngine.SEARXNG and not self.search_url:
            raise ValueError("SearXNG needs 'search_url', the address of your instance")
        if self.search is SearchEngine.BRAVE and not self.search_key_env:
            raise ValueError("Brave needs 'search_key_env', the variable that holds its key")
        return self
