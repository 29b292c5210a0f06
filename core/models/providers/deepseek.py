"""DeepSeek: chat completions, with reasoning that must come back."""

from httpx2 import AsyncClient
from pydantic_ai.models import Model
from pydantic_ai.providers.deepseek import DeepSeekProvider

from core.models.endpoint import Endpoint
from core.models.providers import USUAL_OUTPUT_TOKENS, thinking
from core.models.providers.chat import CHAT_PROFILE, ChatModel


def build(endpoint: Endpoint, http: AsyncClient) -> Model:
    return ChatModel(
        endpoint.settings.model_name,
        provider=DeepSeekProvider(api_key=endpoint.key, base_url=endpoint.url, http_client=http),
        profile=CHAT_PROFILE,
        settings={**thinking(endpoint), "max_tokens": USUAL_OUTPUT_TOKENS},
    )
