"""OpenRouter: chat completions, with its own reasoning format and cache marks."""

from httpx2 import AsyncClient
from pydantic_ai.models import Model
from pydantic_ai.models.openrouter import OpenRouterModel
from pydantic_ai.providers.openrouter import OpenRouterProvider

from core.models.endpoint import Endpoint
from core.models.providers import thinking
from core.models.providers.chat import CHAT_PROFILE


def build(endpoint: Endpoint, http: AsyncClient) -> Model:
    return OpenRouterModel(
        endpoint.settings.model_name,
        provider=OpenRouterProvider(api_key=endpoint.key, base_url=endpoint.url, http_client=http),
        profile=CHAT_PROFILE,
        settings={**thinking(endpoint), "cache": True},
    )
