"""The [web] table."""

from typing import Self

from pydantic import model_validator

from core.config.section import Section
from core.config.values import Choice, HttpUrl, VariableName


class SearchEngine(Choice):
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
