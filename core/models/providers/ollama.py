"""Ollama's OpenAI-compatible API."""

from urllib.parse import urlsplit

from httpx2 import AsyncClient
from pydantic_ai.models import Model
from pydantic_ai.providers.ollama import OllamaProvider

from core.models.endpoint import Endpoint
from core.models.providers.chat import CHAT_PROFILE, ChatModel, plain_effort


def build(endpoint: Endpoint, http: AsyncClient) -> Model:
    # Ollama itself names its address without the /v1.
    url = endpoint.url if urlsplit(endpoint.url).path.strip("/") else f"{endpoint.url.rstrip('/')}/v1"
    return ChatModel(
        endpoint.settings.model_name,
        provider=OllamaProvider(api_key=endpoint.key, base_url=url, http_client=http),
        profile=CHAT_PROFILE,
        settings=plain_effort(endpoint),
    )
