"""Any other server that speaks OpenAI's chat completions."""

from httpx2 import AsyncClient
from pydantic_ai.models import Model
from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

from core.models.endpoint import Endpoint
from core.models.providers.chat import CHAT_PROFILE, ChatModel, plain_effort


def build(endpoint: Endpoint, http: AsyncClient) -> Model:
    provider = OpenAICompatibleProvider(
        endpoint.settings.provider.value, api_key=endpoint.key, base_url=endpoint.url, http_client=http
    )
    return ChatModel(
        endpoint.settings.model_name, provider=provider, profile=CHAT_PROFILE, settings=plain_effort(endpoint)
    )
