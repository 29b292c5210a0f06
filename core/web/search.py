"""Asks the operator's SearXNG or Brave."""

import asyncio
import html
import re
from dataclasses import dataclass

import httpx2
from pydantic import AliasChoices, BaseModel, Field, ValidationError

from core.config.secrets import Secrets
from core.config.tools import SearchEngine, WebSettings
from core.errors import ConfigError
from core.network.clients import http_client
from core.network.obstacles import obstacle_behind
from core.web.download import HEADERS, HttpResponse, WebError, read_answer

BRAVE_URL = "https://api.search.brave.com/res/v1/web/search"
SEARCH_SECONDS = 20
MOST_HITS = 10
_EMPHASIS = re.compile(r"</?strong>")
_ADVICE = {
    SearchEngine.SEARXNG: "The operator should check web.search_url, and that its formats include json.",
    SearchEngine.BRAVE: "The operator should check the key in web.search_key_env, and its quota.",
}


class Hit(BaseModel):
    url: str
    title: str = ""
    snippet: str | None = Field(None, validation_alias=AliasChoices("content", "description"))


class _Hits(BaseModel):
    results: list[Hit]


class _BraveAnswer(BaseModel):
    web: _Hits = _Hits(results=[])


@dataclass(frozen=True)
class Searcher:
    engine: SearchEngine
    settings: WebSettings
    secrets: Secrets

    async def search(self, query: str) -> list[Hit]:
        answer, advice = await self._ask(query), _ADVICE[self.engine]
        if answer.status != httpx2.codes.OK:
            raise WebError(f"The search engine answered {answer.status}. {advice}")
        try:
            if self.engine is SearchEngine.SEARXNG:
                return _Hits.model_validate_json(answer.content).results[:MOST_HITS]
            return list(map(_plain, _BraveAnswer.model_validate_json(answer.content).web.results[:MOST_HITS]))
        except ValidationError:
            raise WebError(f"The search engine's answer is not a list of results. {advice}") from None

    async def _ask(self, query: str) -> HttpResponse:
        url, headers = self._request(query)
        try:
            async with (
                asyncio.timeout(SEARCH_SECONDS),
                http_client(timeout=None) as http,
                http.stream("GET", url, headers={**HEADERS, "Accept": "application/json", **headers}) as got,
            ):
                return await read_answer(got)
        except (TimeoutError, httpx2.HTTPError) as error:
            if obstacle := obstacle_behind(error):
                raise WebError(f"The search engine can't be reached: {obstacle}.") from None
            raise WebError(
                f"The search engine can't be reached ({type(error).__name__}). Try later."
            ) from None

    def _request(self, query: str) -> tuple[httpx2.URL, dict[str, str]]:
        variable, url = self.settings.search_key_env, httpx2.URL(self.settings.search_url or BRAVE_URL)
        key = self.secrets.require(variable, "web search") if variable else ""
        if not (key.isascii() and key.isprintable()):
            raise ConfigError(f"{variable} holds characters that no key has. Paste it again.")
        if self.engine is SearchEngine.BRAVE:
            return url.copy_merge_params({"q": query, "count": MOST_HITS}), {"X-Subscription-Token": key}
        url = url.copy_with(path=f"{url.path.rstrip('/').removesuffix('/search')}/search")
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        return url.copy_merge_params({"q": query, "format": "json"}), headers


def _plain(hit: Hit) -> Hit:
    """Brave's texts are HTML."""
    texts = {"title": hit.title, "snippet": hit.snippet or ""}
    return hit.model_copy(update={key: html.unescape(_EMPHASIS.sub("", text)) for key, text in texts.items()})


async def check_search(settings: WebSettings, engine: SearchEngine, secrets: Secrets) -> str:
    await Searcher(engine, settings, secrets).search("threadsmith")
    return f"{engine} answers"
