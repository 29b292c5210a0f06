"""Anthropic's Messages API."""

from httpx2 import AsyncClient
from pydantic_ai.models import Model
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.providers.anthropic import AnthropicProvider

from core.models.endpoint import Endpoint
from core.models.providers import USUAL_OUTPUT_TOKENS, thinking


def build(endpoint: Endpoint, http: AsyncClient) -> Model:
    # This SDK adds the /v1 that the others expect to be given.
    url = endpoint.url.rstrip("/").removesuffix("/v1")
    return AnthropicModel(
        endpoint.settings.model_name,
        provider=AnthropicProvider(api_key=endpoint.key, base_url=url, http_client=http),
        settings={**thinking(endpoint), "cache": True, "max_tokens": USUAL_OUTPUT_TOKENS},
    )
